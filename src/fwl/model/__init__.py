"""A formula to a frozen spec; the sample; the columns of each term."""
