"""Marking a whole class: what the commands `grade` and `assign` do. See docs/grading.md."""
