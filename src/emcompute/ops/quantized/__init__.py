"""Weights of 4 or 8 bits, which products unpack as they read them.

A row's *codes* are packed into words from the lowest bit up. Each group of a row has a word for its
*range*: a scale in the low half and an offset in the high one, both bfloat16. A weight is
`code * scale + offset`.
"""
