"""Mathematical functions of one element."""
