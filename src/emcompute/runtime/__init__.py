"""Devices, and the one way that work and data reach them."""
