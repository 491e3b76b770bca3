"""The only code that calls wgpu-native. It trusts its callers to have validated their input."""
