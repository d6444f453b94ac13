"""The table that vLLM and SGLang load for a fused MoE layer: each batch size, with its parameters."""

import json
import re
from collections.abc import Sequence

from tuner.export.entry import TableEntry
from tuner.records.values import Configuration, Workload, show, show_all, varying_in
from tuner.system.errors import InputError

_UNNAMED_TYPES = ("bfloat16", "float16")
"""Both servers leave these out of a file's name."""


def vllm_files(entries: Sequence[TableEntry]) -> dict[str, bytes]:
    """One for each device model."""
    files = {}
    for device in dict.fromkeys(map(_device_of, entries)):
        own = [entry for entry in entries if _device_of(entry) == device]
        workloads = [entry.workload_at(end) for entry in own for end in ("first", "last")]
        workloads = list({show_all(workload): workload for workload in workloads}.values())
        key = _key_of(workloads)
        table: dict[str, Configuration] = {}
        for entry in own:  # A server takes the nearest key, so each must be right at any batch size.
            if key in entry.may_differ and not (entry.part and entry.part.interval.grain > 1):
                for end in ("first", "last"):  # The nearest key is then one of the size's own interval.
                    table.setdefault(str(entry.workload_at(end)[key]), entry.chosen.params)
        if not table:
            raise InputError(
                f"a server uses the table for every {key}, and no winner is known to be right at another "
                f"{key} than its own; `tuner best` says why"
            )
        name = _file_name({n: value for n, value in workloads[0].items() if n != key}, device)
        files[name] = (json.dumps(table, indent=4) + "\n").encode()
    return files


def _device_of(entry: TableEntry) -> str:
    return entry.study.attributes["device"]["name"]


def _key_of(workloads: Sequence[Workload]) -> str:
    varying = varying_in(workloads)
    if len(workloads) == 1:
        varying = [name for name, value in workloads[0].items() if type(value) is int]
    if len(varying) != 1:
        found = f"{' and '.join(varying)} do" if len(workloads) > 1 else "there is only one workload"
        raise InputError(
            f"a vllm table needs one workload variable that varies, the batch size, but {found}; tune one "
            "layer at several batch sizes, and export those with `optimize --export` or with --study"
        )
    (key,) = varying
    if not all(type(workload.get(key)) is int for workload in workloads):
        raise InputError(f"the keys of a vllm table are whole numbers, and the values of {key} are not")
    return key


def _file_name(layer: Workload, device: str) -> str:
    """The servers look for the number of experts and their width, which a workload must call E and N."""
    parts = {"device_name": device}
    if {"E", "N"} <= layer.keys():
        parts = {"E": show(layer["E"]), "N": show(layer["N"]), **parts}
    dtype = next((show(value) for name, value in layer.items() if name.lower() == "dtype"), None)
    if dtype and dtype not in _UNNAMED_TYPES:
        parts["dtype"] = dtype
    name = ",".join(f"{key}={value}" for key, value in parts.items())
    return re.sub(r"[^\w=,.-]", "_", name) + ".json"
