"""User kernels: compiling them, binding arguments to them and launching them."""
