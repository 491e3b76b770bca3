"""Optimisers, with PyTorch's options and results. They update a tree of arrays in place."""

from .._names import publish as _publish
from .optimizers import SGD, Adam, AdamW

__all__ = ["SGD", "Adam", "AdamW"]
_publish(globals(), __name__)
