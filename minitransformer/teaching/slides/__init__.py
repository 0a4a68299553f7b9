"""Make lecture slides from a lesson and the slide types of its cells."""
