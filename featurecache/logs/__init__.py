"""A run's records on disk. The format needs only NumPy; `recorder` writes it."""
