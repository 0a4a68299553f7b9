"""The control flow of generation, once for both twins (chapter 13).

Read `cached_decoder`, `loop`, then `speculative`. Each twin's `generation.py` hands
them its maths. Arrays here are NumPy's or PyTorch's, as the model's are.
"""
