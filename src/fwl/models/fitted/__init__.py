"""A projection that is fitted once, holds no rows, and is applied to any."""
