"""Writes a recorded function out as tables, for a fixed player in C or in JavaScript."""
