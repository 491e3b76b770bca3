"""The public functions on arrays, by NumPy's categories."""
