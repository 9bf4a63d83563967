"""Gradient-boosted trees on binned inputs."""
