"""These tasks have left the exercises, and still mark the stored files that hold them.

Each file has the name of its chapter's file. Its `EARLIER` lists the tasks of each
earlier version of that chapter.
"""
