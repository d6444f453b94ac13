"""The drop-in's winners as one file, which a team commits in place of a database."""

import json
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tuner.records.values import Configuration, Value, Workload
from tuner.system.errors import InputError
from tuner.system.files import read_text

NAME = "winners.json"
FORMAT = 1
LIMIT_MIB = 16
HOW_CHOSEN = "its configurations, hooks, timer, grid or helpers"
"""The key of a Triton call's fingerprint that studies from before release 0.2.0 lack."""
_OF_A_KERNEL = ("device", "toolchain", "source", "checking")


@dataclass(frozen=True)
class StoredWinner:
    """The configuration that won for one kernel and key."""

    kernel: str
    workload: Workload
    fingerprint: Mapping[str, str]
    params: Configuration
    time_ms: float
    is_cut_short: bool = False
    """Whether a time limit ended its search."""

    @classmethod
    def of_study(cls, attributes: Mapping[str, Any]) -> "StoredWinner | None":
        """None unless it is a study of the drop-in, and has a winner."""
        best = attributes.get("best")
        fingerprint = attributes["fingerprint"]
        if not (best and fingerprint.keys() >= set(_OF_A_KERNEL)):
            return None
        params = Configuration(best["params"])
        about = attributes["kernel"], attributes["workload"], fingerprint
        return cls(*about, params, best["time_ms"], attributes.get("cut_short", False))

    @property
    def place(self) -> str:
        """The same for two winners of which the newer replaces the older."""
        conditions = [self.fingerprint.get(key, "") for key in (*_OF_A_KERNEL, HOW_CHOSEN)]
        return json.dumps([self.kernel, self.workload, conditions], sort_keys=True)

    def changes(self, fingerprint: Mapping[str, str]) -> list[str]:
        """The parts of today's fingerprint that it was not tuned under."""
        return [
            key for key in (*_OF_A_KERNEL, HOW_CHOSEN) if self.fingerprint.get(key) != fingerprint.get(key)
        ]


def to_text(winners: Sequence[StoredWinner]) -> str:
    """A line a key, in a fixed order, so that a diff shows just what has changed."""
    groups = defaultdict(list)
    for winner in winners:
        groups[winner.kernel, *(winner.fingerprint[key] for key in _OF_A_KERNEL)].append(winner)
    blocks = []
    for about, members in sorted(groups.items()):
        head = json.dumps(dict(zip(("kernel", *_OF_A_KERNEL), about, strict=True)))
        lines = ",\n".join(f"    {_line(winner)}" for winner in sorted(members, key=_order))
        blocks.append(f'  {head[:-1]}, "winners": [\n{lines}\n  ]}}')
    body = ",\n".join(blocks)
    return f'{{"tuner_winners": {FORMAT}, "kernels": [\n{body}\n]}}\n'


def _order(winner: StoredWinner) -> list[tuple[bool, Value]]:
    return [(isinstance(value, str), value) for value in winner.workload.values()]


def _line(winner: StoredWinner) -> str:
    entry = {"key": winner.workload, "config": winner.params, "time_ms": float(f"{winner.time_ms:.4g}")}
    if winner.is_cut_short:
        entry["cut_short"] = True
    return json.dumps(entry | {"chosen_by": winner.fingerprint.get(HOW_CHOSEN, "")})


def read_winners(path: Path) -> list[StoredWinner]:
    """`path` is the file, or its folder. Raises InputError."""
    path = path / NAME if path.is_dir() else path
    try:
        document = json.loads(read_text(path, LIMIT_MIB))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid JSON: {error}") from error
    version = document.get("tuner_winners") if isinstance(document, dict) else None
    if type(version) is not int:
        raise InputError(f"{path} is no file of winners; `tuner export --format winners` writes one")
    if version != FORMAT:
        raise InputError(f"{path} has format {version}, which needs a newer tuner")
    winners = []
    for index, kernel in enumerate(_field(document, "kernels", list, str(path))):
        where = f"{path}: kernels[{index}]"
        name = _field(kernel, "kernel", str, where)
        about = {key: _field(kernel, key, str, where) for key in _OF_A_KERNEL}
        for number, entry in enumerate(_field(kernel, "winners", list, where)):
            winners.append(_winner(name, about, entry, f"{where}.winners[{number}]"))
    return winners


def _winner(kernel: str, about: Mapping[str, str], entry: Any, where: str) -> StoredWinner:
    key, config = (_field(entry, name, dict, where) for name in ("key", "config"))
    for name, value in [*key.items(), *config.items()]:
        if not isinstance(value, Value) or (isinstance(value, float) and not math.isfinite(value)):
            raise InputError(f"{where}: {name} must be a number or a text, not {json.dumps(value):.40}")
    time_ms = _field(entry, "time_ms", int | float, where)
    fingerprint = {**about, HOW_CHOSEN: _field(entry, "chosen_by", str, where)}
    return StoredWinner(
        kernel, key, fingerprint, Configuration(config), time_ms, bool(entry.get("cut_short"))
    )


def _field(section: Any, name: str, kind: Any, where: str) -> Any:
    value = section.get(name) if isinstance(section, dict) else None
    if not isinstance(value, kind):
        raise InputError(f"{where}: '{name}' is {'missing' if value is None else 'of the wrong type'}")
    return value
