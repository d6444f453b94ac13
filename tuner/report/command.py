"""The `tuner run` command that launches one trial alone."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tuner.records.values import Value, show
from tuner.system import shipped


def run_command(attributes: Mapping[str, Any], params: Mapping[str, Value]) -> list[str] | None:
    """The command that launches the trial with `params` on this machine, from any folder.

    None where the study's spec or data came from Python or a table.
    """
    invocation = attributes["invocation"]
    if not invocation:
        return None
    return [sys.executable, "-m", "tuner", *_run(invocation), *settings({**attributes["workload"], **params})]


def portable_command(attributes: Mapping[str, Any]) -> list[str] | None:
    """The command without absolute paths, for a report, which is passed around.

    It lacks the parameters: their `settings` complete it.
    """
    invocation = attributes["invocation"]
    if not invocation:
        return None
    spec = invocation["spec"]
    conf = invocation["conf"]
    places = {"spec": _portable(Path(spec)), "conf": conf and _portable_conf(Path(conf), spec)}
    return ["tuner", *_run(invocation | places), *settings(attributes["workload"])]


def settings(values: Mapping[str, Value]) -> list[str]:
    """The words `--set NAME=VALUE` for each of `values`."""
    words = []
    for name, value in values.items():
        words += ["--set", f"{name}={show(value)}"]
    return words


def _run(invocation: Mapping[str, Any]) -> list[str]:
    conf = [f"--conf={invocation['conf']}"] if invocation["conf"] else []
    return ["run", invocation["spec"], f"--backend={invocation['backend']}", *conf]


def _portable(path: Path) -> str:
    """The path from the working directory, or else the file's name alone."""
    here = Path.cwd()
    # Seen from above the home folder, a relative path would still tell the user's name.
    within = path.is_relative_to(here) and here not in Path.home().parents
    text = path.relative_to(here).as_posix() if within else path.name
    return f"./{text}" if text.startswith("-") else text


def _portable_conf(conf: Path, spec: str) -> str | None:
    """What to give `--conf` on another machine; None if the kernel reads that conf by default."""
    built_in = shipped.built_in_kernels().get(spec)
    if built_in:
        # A built-in kernel finds its own confs, wherever the tuner is installed.
        if conf.parent.parts[-2:] == built_in.parent.parts[-2:] and conf.suffix == ".conf":
            return conf.stem
        if conf == shipped.ROOT / "autotuner_search_space.conf":
            return None
    return _portable(conf)
