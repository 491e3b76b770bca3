"""Arrays and textures in device memory, as the layers below the public classes see them."""
