"""Frames and files to columns; ids to codes; where partitions come from."""
