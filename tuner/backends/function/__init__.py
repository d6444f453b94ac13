"""Python functions as a language: their files, their arrays, and how a call is run and timed."""
