"""What can be proved about a kernel's control flow and integers."""
