"""Reads a spec with its conf and workloads. `schema` has the keys, and `kernel` reads them in order."""
