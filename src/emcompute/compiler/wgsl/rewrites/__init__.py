"""Rewrites a user's WGSL into what the compiler and the driver run rightly, and fast.

`repairs` makes a text that the compiler accepts, and `lowering` makes from that the text to run.
Every rewrite is an edit of the user's text, so an error in the result points into the original.
"""
