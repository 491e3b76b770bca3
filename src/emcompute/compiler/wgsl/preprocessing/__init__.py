"""Files, templates and macros: all that comes before parsing."""
