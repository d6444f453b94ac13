"""Measuring a Python function. The measuring worker makes its inputs, calls it and judges it.

`devices`, `pools`, `compilers` and `turns` run in the caller's process, `compiler` in those that compile
ahead, and the rest in the measuring worker.
"""
