"""Cumulative sums and their kin."""
