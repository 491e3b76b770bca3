"""Optimisations that NVIDIA's CUDA compiler makes and its Vulkan driver does not."""
