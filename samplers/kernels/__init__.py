"""Numba loops. They check no bounds: their callers check every id and offset first."""
