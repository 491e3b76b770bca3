"""Plans: all that an operation has to allocate and launch, worked out without a device."""
