"""Element-wise operations that take more than one step."""
