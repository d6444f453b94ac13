"""Long arrays are worked on a piece at a time, so that what is computed from one stays in the CPU's cache."""

from collections.abc import Iterator


def pieces(count: int, size: int) -> Iterator[slice]:
    return (slice(start, min(start + size, count)) for start in range(0, count, size))
