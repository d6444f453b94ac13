"""Measuring on the caller's own tensors: copies of them lie in device memory that the worker opens too.

`arguments`, `layout`, `gpu` and `results` run in the caller's process, which has PyTorch. `worker` has none.
"""
