"""The commands that train a model and keep their progress in a folder."""
