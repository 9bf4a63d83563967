"""Mixtures of normals on incomplete rows, with a component in each SIMD lane."""
