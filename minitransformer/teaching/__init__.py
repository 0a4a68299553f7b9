"""What serves a class: the students' folders and marks, slides, and web pages."""
