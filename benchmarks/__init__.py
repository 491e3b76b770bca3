"""Speed comparisons. Run them with `make bench`."""
