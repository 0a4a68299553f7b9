"""What exists for speed alone. It holds no new maths, and no lesson shows it.

`fused` has the operations of `use_kernel(model, "fused")`, `matvec` has the layers with
which a loaded model decodes on a CPU, and `spans` tells when no mask matrix is needed.
"""
