"""What both twins call, and is not maths: input checks, decoding loops and files."""
