"""Working beside NumPy's functions and other libraries' arrays."""
