"""Explicit SIMD, bit counts and padded arrays."""
