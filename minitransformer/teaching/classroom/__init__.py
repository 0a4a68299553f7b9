"""Hand out the course and mark a whole class: the commands `start`, `assign` and `grade`."""
