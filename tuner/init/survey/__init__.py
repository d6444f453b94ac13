"""What the compilers say about a source file: its kernels, their types, and what they touch."""
