"""Several results in one table: what each says of itself, the rows that they make, and each format."""
