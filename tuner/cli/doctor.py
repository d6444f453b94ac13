from collections.abc import Callable
from functools import partial

from typer import Exit

from tuner.cli import flags
from tuner.cli.console import print_json, print_table
from tuner.system.errors import MachineError
from tuner.system.installing import BEFORE_COMMAND, to_install


def command(device: flags.Device = None, json: flags.Json = False) -> None:
    """Show the GPU, driver and toolchain that were found, and the fix for what is missing.

    The exit status is 3 if the built-in matmul cannot be measured here.
    """
    checks: list[tuple[str, bool, Callable[[], str]]] = [
        ("GPU", True, partial(_gpu, device)),
        ("NVRTC", True, partial(_toolchain, "cuda", "nvrtc")),
        ("Tile compiler", True, partial(_toolchain, "tile", "nvrtc")),
        ("nvcc", False, partial(_toolchain, "cuda", "nvcc")),
        ("Triton", False, partial(_toolchain, "triton", "nvrtc")),
        ("cuTile", False, partial(_toolchain, "cutile", "nvrtc")),
        ("host compiler", False, partial(_toolchain, "host", "")),
        ("cuBLAS", False, _cublas),
        ("CUPTI", False, _cupti),
        ("dashboard", False, partial(_package, "optuna-dashboard", "dashboard")),
        ("Ray", False, partial(_package, "ray", "ray")),
        ("PostgreSQL", False, partial(_package, "psycopg", "postgres")),
    ]
    found = []
    for name, needed, check in checks:
        try:
            detail, ok = check(), True
        except MachineError as error:
            detail, ok = str(error), False
        found.append({"name": name, "ok": ok, "needed": needed, "detail": detail})
    ready = all(row["ok"] for row in found if row["needed"])
    if json:
        print_json({"ready": ready, "checks": found})
    else:
        states = [
            "ok" if row["ok"] else "MISSING" if row["needed"] else "missing (optional)" for row in found
        ]
        rows, fixes = [], dict[str, list[str]]()
        for row, state in zip(found, states, strict=True):
            reason, _, fix = str(row["detail"]).partition(BEFORE_COMMAND)
            rows.append([row["name"], state, reason])
            if fix:
                fixes.setdefault(fix, []).append(str(row["name"]))
        print_table(["part", "state", "detail"], rows)
        for fix, names in fixes.items():
            print(f"\nFor {', '.join(names)}:\n  {fix}")
    if not ready:
        raise Exit(MachineError.exit_status)


def _gpu(device: str | None) -> str:
    from tuner.backends.gpu.driver import INSTALL_DRIVER, driver_is_absent
    from tuner.measure.machine import chosen_gpus, describe_gpu

    if driver_is_absent():
        raise MachineError(
            f"no NVIDIA driver; {INSTALL_DRIVER}. Host kernels, `compile` and replay work without"
        )
    gpus = map(describe_gpu, chosen_gpus(True, device))
    return "; ".join(f"{gpu.name}, sm_{gpu.arch}, {gpu.sm_count} SMs, driver {gpu.driver}" for gpu in gpus)


def _toolchain(language: str, backend: str) -> str:
    from tuner.backends.registry import BACKENDS

    toolchain = BACKENDS[language].find_toolchain(backend)
    path = toolchain.assembler or (toolchain.compiler if backend != "nvrtc" else "")
    return f"{toolchain.description} ({path})" if path else toolchain.description


def _cublas() -> str:
    from cuda import pathfinder

    bindings = _package("nvmath-python", "cublas")
    try:
        return f"{bindings} ({pathfinder.load_nvidia_dynamic_lib('cublas').abs_path})"
    except (RuntimeError, OSError) as error:
        raise MachineError(f"found no libcublas (the cublas extra){to_install('cublas')}") from error


def _cupti() -> str:
    from tuner.backends.command.libraries import find_cupti

    return find_cupti()


def _package(name: str, extra: str) -> str:
    from importlib import metadata

    try:
        return f"{name} {metadata.version(name)}"
    except metadata.PackageNotFoundError as error:
        raise MachineError(f"found no {name} (the {extra} extra){to_install(extra)}") from error
