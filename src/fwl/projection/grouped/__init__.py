"""Projecting many signals within groups, each on its own rows."""
