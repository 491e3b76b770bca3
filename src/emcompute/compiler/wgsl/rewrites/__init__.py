"""Rewrites a user's WGSL into text that the compiler and the driver run correctly and fast.

`repairs` makes a text that the compiler accepts, and `lowering` turns that into the text to run.
Every rewrite is an edit of the user's text, so an error in the result points into the original.
"""
