"""The public Array, and the functions on it."""

from . import dispatch  # noqa: F401 (it gives Array its operators)
