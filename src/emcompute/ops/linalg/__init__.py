"""LU and Cholesky factors."""
