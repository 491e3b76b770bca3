"""Differentiates a translated kernel. Its backward kernel has the same threads: each computes again
the values that it needs, and then takes its steps in reverse."""
