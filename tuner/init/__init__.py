"""`tuner init`: a starting spec from a C++ source or a T1 file."""
