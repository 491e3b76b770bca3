"""The queue of a native device: batches, submits and transfers."""
