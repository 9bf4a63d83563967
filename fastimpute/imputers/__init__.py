"""The scikit-learn classes around the engine and the kernels, and model files."""
