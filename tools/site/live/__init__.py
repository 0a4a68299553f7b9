"""Build explore.html, which runs the NumPy twin in the browser. See docs/site.md."""
