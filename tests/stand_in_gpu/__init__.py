"""Stands in for a GPU, so that the drop-in runs from end to end without one.

Kernels are really compiled, and then run by Triton's interpreter on memory that processes share. Times are
made up: a launch takes longer the more blocks it has. `driver` is the CUDA driver, and `kernels` runs what it
launches. `worker` puts both into the measuring worker, and `program` into the process that calls the kernels.
"""
