"""Array operations as generated kernels: views in, launches out."""
