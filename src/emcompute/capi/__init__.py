"""The C interface: its handle tables, and the functions behind its exports."""
