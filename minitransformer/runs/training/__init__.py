"""What `minitransformer train` does: a model of a user's text, in a folder that resumes."""
