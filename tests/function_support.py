"""What the tests of functions share."""

import textwrap
from pathlib import Path

import yaml

import tuner
from tuner.backends.host import clock

_spun_ns = 0


def spend_us(microseconds):
    """Moves the measuring worker's clock, so that a busy machine changes no winner."""
    global _spun_ns
    _spun_ns += 1000 * microseconds
    clock.time = type("Clock", (), {"perf_counter_ns": staticmethod(lambda: _spun_ns)})


def tune(function, values=(0, 1, 2), **keywords):
    """Its one parameter is V."""
    return tuner.optimize(function, parameters={"V": list(values)}, **{"jobs": 1, "iters": 2, **keywords})


def verdicts(result):
    return {m.params["V"]: m.status for m in result.measurements}


def reasons(result):
    return {m.params["V"]: m.reason for m in result.measurements}


def write_function(text, name="layer", **keys):
    """Writes layer.py and spec.yaml."""
    Path("layer.py").write_text(textwrap.dedent(text))
    spec = {"kernel": {"source": "layer.py", "name": name, "language": "python"}, "parameters": {"V": [0, 1]}}
    Path("spec.yaml").write_text(yaml.safe_dump(spec | keys, sort_keys=False))
    return "spec.yaml"
