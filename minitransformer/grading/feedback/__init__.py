"""Judging what an answer gave, and saying why it is wrong.

`oracles` makes the answer key, `verdicts` compares the results with it, and `diagnoses`
and `hints` look for the cause. `report` shows the marks.
"""
