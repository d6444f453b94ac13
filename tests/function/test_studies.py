"""A function gets what a kernel has: a spec, conf files, resuming, baselines, `run`, `verify` and Ray."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
from function_support import spend_us, tune, verdicts, write_function
from support import ROOT, cli

import tuner
from tuner.backends.registry import load_kernel

LAYER = """
    import numpy as np
    from function_support import spend_us
    from helpers import FACTOR

    def inputs(N, rng):
        return {"x": rng.random(N)}

    def layer(x, N, **config):
        spend_us(100 + 10 * abs(config["V"] - N))
        return FACTOR * x

    def plain(x):
        return 2 * x

    def library(x):
        spend_us(300)
        return x + x
"""


@pytest.fixture
def spec():
    Path("helpers.py").write_text("FACTOR = 2\n")
    functions = {"inputs": "layer.py:inputs", "reference": "layer.py:plain", "baseline": "layer.py:library"}
    keys = {"parameters": {"V": [1, 2, 3]}, "default": {"V": 2}, "workloads": [{"N": [1, 3]}]}
    return write_function(LAYER, **keys, **functions)


def measured(result):
    return sum(study.measured_now for study in result.results)


def test_every_command_takes_a_functions_spec(spec):
    result = tuner.optimize(spec)
    assert [study.best.params for study in result.results] == [{"V": 1}, {"V": 3}]
    assert result.results[0].rates["vs_baseline"] == pytest.approx(3)
    assert measured(tuner.optimize(spec)) == 0
    Path("more.conf").write_text("V 1 2 3 4\n")
    assert measured(tuner.optimize(spec, conf="more.conf", sampler="tpe")) == 2
    assert cli("run", spec, "--set", "V=3", "--set", "N=70", "--thorough").status == 0
    assert cli("plan", spec).status == cli("report", "-o", "report.html").status == cli("explain").status == 0
    assert "use `tuner run`" in cli("compile", spec).err
    assert cli("export", "--format=python", "-o", "out").status == 0
    select = "from layer_tuned import select; print(select(0, N=1).constants, select(0, N=900).constants)"
    assert (
        subprocess.check_output([sys.executable, "-c", select], cwd="out", text=True) == "{'V': 1} {'V': 3}\n"
    )
    assert cli("verify", "out").status == 0
    Path("helpers.py").write_text("FACTOR = 3\n")
    checked = cli("verify", "out")
    assert checked.status == 1 and "helpers.py changed" in checked.out and "wrong_result" in checked.out


@pytest.mark.parametrize("l2", ["cold", "rotate"])
def test_the_cache_can_be_emptied(spec, l2):
    study = tuner.optimize(spec, workloads={"N": 3}, l2=l2, iters=1, trials=1).results[0]
    assert study.best.confirmed and l2[:4] in study.attributes["fingerprint"]["timing"]


def test_its_identity_follows_all_of_the_project_that_it_may_use(monkeypatch):
    Path("elsewhere/pack").mkdir(parents=True)
    Path("csrc").mkdir()
    monkeypatch.syspath_prepend("elsewhere")
    files = {"elsewhere/pack/__init__.py": "", "elsewhere/pack/lazy.py": "", "csrc/k.h": ""}
    files |= {"csrc/k.cu": '#include "k.h"\n', "unused.py": ""}
    for name, text in files.items():
        Path(name).write_text(text)
    spec = write_function(
        "import yaml\ndef layer(V):\n    from pack import lazy\n    return 'csrc', 'k.cu'\n"
    )
    for name in files:
        before = load_kernel(spec).identity()
        Path(name).write_text(f"{files[name]}\n")
        assert (load_kernel(spec).identity() == before) == (name == "unused.py")
    assert before["the library yaml"][0].isdigit()


SCRIPT = """
import numpy as np
import tuner

SCALE = {scale}

def helper(x):
    return SCALE * x

def layer(x, V):
    import lazily
    return helper(x) + lazily.OFFSET

inputs = {{"x": np.arange({size}.0)}}
result = tuner.optimize(layer, parameters={{"V": {values}}}, inputs=inputs, jobs=1, iters=1)
print(result.results[0].measured_now)
"""


def test_a_script_resumes_until_what_its_function_uses_is_edited():
    def run(scale=2, values=(0, 1), size=4, offset=0):
        Path("lazily.py").write_text(f"OFFSET = {offset}\n")
        Path("script.py").write_text(SCRIPT.format(scale=scale, values=values, size=size))
        return int(subprocess.check_output([sys.executable, "script.py"]))

    assert [run(), run(values=(0, 1, 2)), run(scale=3), run(offset=1), run(size=5)] == [2, 1, 2, 2, 2]
    assert cli("export", "--format=python", "-o", "out").status == 0


def test_an_edit_during_the_run_is_not_measured(spec):
    write_function(
        """
        import os, helpers
        def layer(V):
            with open(os.environ["HELPERS"], "w") as file:
                file.write("FACTOR = 30\\n")
            return os.abort() if V == 1 else helpers.FACTOR
        def two():
            return 2
        """,
        parameters={"V": [0, 1, 2]},
        reference="layer.py:two",
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HELPERS", str(Path("helpers.py").resolve()))
        assert verdicts(tuner.optimize(spec, jobs=1)) == {0: "ok", 1: "crash", 2: "ok"}


def test_shapes_and_files_name_what_the_inputs_take():
    def inputs(M, N, rng, DTYPE="float32"):
        return {"x": rng.random((M, N)).astype(DTYPE)}

    def slow(x):
        spend_us(50)
        return x.sum()

    def total(x, V):
        spend_us(10)
        return x.sum()

    Path("sizes.csv").write_text("N,M,DTYPE\n5,4,float64\n")
    result = tune(total, inputs=inputs, workloads=["2x3", "sizes.csv"], constraints="V < M", baseline=slow)
    assert [study.workload for study in result.results] == [
        {"M": 2, "N": 3, "DTYPE": "float32"},
        {"M": 4, "N": 5, "DTYPE": "float64"},
    ]
    assert [len(study.measurements) for study in result.results] == [2, 3]
    assert result.results[0].rates["vs_baseline"] == pytest.approx(5)


def test_compilers_fill_a_cache_ahead_on_hollow_weights_and_never_while_a_call_is_timed(tmp_path):
    log = str(tmp_path / "log")

    def inputs(N):
        return {"weights": np.ones(1 << 21), "small": np.ones(N)}

    def layer(weights, small, V):
        import time

        started = time.monotonic_ns()
        time.sleep(0.002)
        with Path(log).open("a") as file:
            print(V, int(weights[-1]), int(small.sum()), started, time.monotonic_ns(), file=file)
        return weights[0]

    tune(layer, range(6), inputs=inputs, workloads={"N": [2, 3]}, jobs=2)
    calls = [tuple(map(int, line.split())) for line in Path(log).read_text().splitlines()]
    ahead = [call for call in calls if not call[1]]
    timed = [call for call in calls if call[1]]
    tuned = [(value, size) for value, _, size, *_ in ahead if size in (2, 3)]
    assert sorted(tuned) == [(v, n) for v in range(6) for n in (2, 3)]
    assert all(one[4] < other[3] or other[4] < one[3] for one in ahead for other in timed)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"launch": {"grid": 1}}, "a Python function has no 'launch'"),
        ({"kernel": {"source": "layer.py", "name": "lair", "language": "python"}}, "did you mean 'layer'"),
        (
            {"kernel": {"source": "layer.py", "name": "layer", "language": "host"}, "inputs": "layer.py:x"},
            "only a",
        ),
        ({"inputs": "gone.py:inputs"}, "no such file"),
    ],
)
def test_a_mistake_in_the_spec_is_named(keys, message):
    ran = cli("optimize", write_function("def layer(V):\n    return 1\n", **keys))
    assert ran.status == 2 and message in ran.err


def test_a_file_that_does_not_load_is_named_with_its_line():
    ran = cli("optimize", write_function("import numpy\nimport nowhere\n"))
    assert ran.status == 2 and "ModuleNotFoundError at layer.py:2" in ran.err


def test_several_cores_measure(spec):
    assert tuner.optimize(spec, workers=2).best.params == {"V": 1}


@pytest.mark.ray
def test_it_runs_on_ray(spec):
    """In a process of its own, since Ray keeps the token of the first cluster that a process starts."""
    script = f"""
import numpy, tuner
result = tuner.optimize({spec!r}, executor="ray", inputs={{"x": numpy.ones(5)}})
print([study.best.params["V"] for study in result.results], bool(result.best.baseline_ms))
"""
    with tempfile.TemporaryDirectory() as home:
        environment = os.environ | {"HOME": home, "PYTHONPATH": f"{ROOT}{os.pathsep}{ROOT / 'tests'}"}
        ran = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert ran.stdout.endswith("[1, 3] True\n"), ran.stderr
