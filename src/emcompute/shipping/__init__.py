"""Makes a bundle: the C library with a private Python, in a folder that can be moved."""
