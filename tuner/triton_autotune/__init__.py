"""Tunes the kernels of a running PyTorch program, in place of `triton.autotune`. See docs/drop_in.md.

`autotuner.run` takes each call, `choice` decides what to do with a new key, and `device` hands it to
the engine.
"""
