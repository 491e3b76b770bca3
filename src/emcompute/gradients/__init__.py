"""Reverse-mode differentiation of programs: the tape, and the public functions on it."""
