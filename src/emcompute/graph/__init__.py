"""The graph of primitives, and its scheduler."""
