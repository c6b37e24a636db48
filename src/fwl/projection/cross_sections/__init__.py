"""One regression in each period, on numeric columns and on effects whose coefficients are all wanted."""
