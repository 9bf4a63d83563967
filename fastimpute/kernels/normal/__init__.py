"""Multivariate normal models on incomplete rows."""
