"""The public Array, and the functions on it."""
