"""This Python runs in the browser. It may import NumPy, and `bundle.SOURCES`."""
