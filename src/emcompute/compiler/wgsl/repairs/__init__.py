"""Changes valid WGSL that the compiler would refuse or get wrong, before it is accepted."""
