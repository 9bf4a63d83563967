"""Dense linear algebra, correlations and partial least squares."""
