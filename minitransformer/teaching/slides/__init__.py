"""Lecture slides, made from a lesson and the slide types of its cells."""
