"""Times and counts as people read them."""


def show_time(time_ms: float | None, spread_ms: float | None = None) -> str:
    if time_ms is None:
        return ""
    scale, unit = (1e3, "µs") if time_ms < 1 else (1, "ms")
    if 1 <= time_ms < 10:
        digits = 3
    elif time_ms * scale < 100:
        digits = 2
    else:
        digits = 1
    spread = "" if spread_ms is None else f" ± {spread_ms * scale:.{digits}f}"
    return f"{time_ms * scale:.{digits}f}{spread} {unit}"


def show_energy(energy_j: float | None, spread_j: float | None = None) -> str:
    if energy_j is None:
        return ""
    if energy_j < 1e-3:
        scale = 1e6
        unit = "µJ"
    elif energy_j < 1:
        scale = 1e3
        unit = "mJ"
    else:
        scale = 1
        unit = "J"
    digits = 2 if energy_j * scale < 100 else 1
    spread = "" if spread_j is None else f" ± {spread_j * scale:.{digits}f}"
    return f"{energy_j * scale:.{digits}f}{spread} {unit}"


def show_counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {status}" for status, count in counts.items()) or "none"
