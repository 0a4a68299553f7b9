"""Input checks for both twins, kept here so that they do not bury the maths.

They use only what NumPy arrays and PyTorch tensors have in common.
"""
