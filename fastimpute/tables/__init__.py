"""A user's array or frame as float64 values, gaps and an axis, and back again."""
