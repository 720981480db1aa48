"""Numba loops that plan hits, misses and evictions. They never touch a feature."""
