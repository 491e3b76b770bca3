"""The C functions of each kind of object, which `exports` imports on their first call."""
