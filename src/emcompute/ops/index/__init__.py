"""Gathers, scatters and joins."""
