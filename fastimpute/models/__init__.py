"""Regressors and classifiers, and the dam factors that they take as inputs."""
