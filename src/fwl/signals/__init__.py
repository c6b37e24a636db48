"""Projecting signals within groups."""
