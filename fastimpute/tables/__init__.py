"""A user's array or frame <-> float64 values, gaps and an axis; and the result type."""
