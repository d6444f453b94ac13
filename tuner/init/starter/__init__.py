"""The starting spec that `tuner init` writes for a source file."""
