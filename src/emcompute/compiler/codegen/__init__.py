"""Code for single elements: dtypes, mathematics and expressions. It needs no device."""
