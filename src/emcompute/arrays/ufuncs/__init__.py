"""What makes an element-wise function a ufunc: its declaration, its options and its methods."""
