"""The attention explorer has one front end, for a notebook's widget and for a page."""
