"""Measures a whole program: each run is a process of its own, with its own data."""
