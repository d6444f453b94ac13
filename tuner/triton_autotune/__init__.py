"""Tunes the kernels of a running PyTorch program, in place of `triton.autotune`. See docs/drop-in.md."""
