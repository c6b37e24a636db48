"""Terms to columns, each a rule for making values."""
