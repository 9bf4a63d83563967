"""Gaussian kernel matrices and support vector machines."""
