"""Shapes, layouts and the rules for dtypes."""
