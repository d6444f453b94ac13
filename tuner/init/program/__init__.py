"""A starting spec for a whole program, from one build and one run of it."""
