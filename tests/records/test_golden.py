"""What is stored. A value here never changes: users' studies, caches and exports hold the same ones."""

import json
from dataclasses import fields, replace

from hypothesis import given
from hypothesis import strategies as st
from support import ROOT, bowl, write_table

import tuner
from tuner.backends.registry import load_kernel
from tuner.problem.spec.identity import DECIDING_KEYS, STEERING_KEYS
from tuner.problem.spec.schema import Spec
from tuner.records import codecs, keys
from tuner.records.build import Build, Function
from tuner.records.hardware import Hardware
from tuner.records.measurement import Measurement
from tuner.records.steps import Launch, Scalar, TensorMap, Zero
from tuner.records.values import Configuration
from tuner.records.winner import Timed, Winner
from tuner.system.digest import digest

PARAMS = Configuration(A=1, KIND="rows")
BUILD = Build(b"image", (Function("first", (8, 4), 32, 1024, 16), Function("second")), "log", "", 12.5)
ARGUMENTS = ("y", Scalar("n", "int32", b"'\\\n\xff"), TensorMap("x", (64,), 128))
STEPS = (Zero("y"), Launch(1, ARGUMENTS, (4, 2, 1), (128, 1, 1), 256, (2, 1, 1), True))


def test_binary_keys():
    assert keys.binary_key(BUILD, STEPS) == "f82bbfeec65e2486925cb81a3c1dc7bf"
    assert keys.binary_key(BUILD, (Launch(0, ("y",)),)) == "c130028347cbe129e2f43c900b59f968"


@given(st.binary(max_size=8))
def test_a_scalars_bytes_are_spelt_as_format_1_spelt_them(data):
    sizes = "grid=(1, 1, 1), block=(1, 1, 1), shared_bytes=0, cluster=(1, 1, 1), overlap=False"
    text = f"(Launch(function=0, arguments=(Scalar(name='n', dtype='int8', data={data!r}),), {sizes}),)"
    assert keys.binary_key(Build(), [Launch(0, (Scalar("n", "int8", data),))]) == digest(b"", [], text)


def test_a_contest_key():
    assert (
        keys.contest_key([Measurement(PARAMS, "ok", 1.5)], PARAMS, None) == "60dbf266d345024f35bd223c164d4899"
    )


def test_a_fingerprint():
    folder = ROOT / "tests/fixtures/gpu_study_format_1"
    assert load_kernel(folder).identity() == json.loads((folder / "manifest.json").read_text())["identity"]


def test_the_fingerprint_of_a_spec_with_every_key():
    assert load_kernel(ROOT / "tests/fixtures/spec_format_1").identity() == {
        "spec": "26865d7cfa1a23f4ce4101cd3c670dbd",
        "k.cu": "fe6255a7c993d655d2d777b328b61d18",
        "ref.py": "4b03894ef35ad9fb94685d0797397ac6",
    }


def test_every_key_of_a_spec_either_enters_the_fingerprint_or_does_not():
    assert sorted([*DECIDING_KEYS, *STEERING_KEYS]) == sorted(Spec.model_fields)


def test_a_measurement():
    stored = {
        "params": {"A": 1, "KIND": "rows"}, "status": "ok", "time_ms": 1.5, "spread_ms": 0.25, "samples": 10,
        "reason": "why", "log": "said", "compile_ms": 12.5, "registers": 32, "shared_bytes": 0,
        "spill_bytes": 8, "flags": ["throttled"], "validated": True, "binary": "abc", "guest": True,
    }  # fmt: skip
    measurement = Measurement(**stored | {"params": PARAMS, "flags": ("throttled",)})
    assert codecs.measurement_from_json(stored) == measurement
    assert json.loads(json.dumps(codecs.measurement_to_json(measurement))) == stored
    assert codecs.measurement_to_json(Measurement(PARAMS, "crash")) == {"params": PARAMS, "status": "crash"}
    energy = {"energy_j": 0.5, "power_w": 300.0, "objective_value": 0.75}
    by_energy = codecs.measurement_from_json(stored | energy)
    assert by_energy == replace(measurement, **energy)
    assert [*codecs.measurement_to_json(by_energy, whole=True)] == [f.name for f in fields(Measurement)]


def test_a_winner():
    stored = {
        "params": PARAMS, "time_ms": 1.5, "spread_ms": 0.25, "confirmed": True, "rounds": 15,
        "ties": [{"params": {"A": 2}, "time_ms": 1.75, "spread_ms": None}],
        "default_ms": 2.0, "baseline_ms": None, "flags": ["throttled"], "launches": [{"grid": [1, 1, 1]}],
    }  # fmt: skip
    winner = Winner(**stored | {"ties": (Timed(Configuration(A=2), 1.75),), "flags": ("throttled",)})
    assert codecs.winner_from_json(stored) == winner
    assert stored.items() <= codecs.winner_to_json(winner).items()
    energy = {"energy_j": 0.5, "spread_j": 0.01, "default_j": 0.75, "baseline_j": 1.0}
    by_energy = replace(winner, **energy, fastest=Timed(PARAMS, 1.0, energy_j=0.6))
    written = codecs.winner_to_json(by_energy)
    assert codecs.winner_from_json(written) == by_energy
    assert written.keys() - codecs.winner_to_json(winner).keys() == {*energy, "fastest", "power_w"}
    assert written.keys() == {field.name for field in fields(Winner)} | {"power_w"}


def test_hardware():
    stored = {"name": "H", "arch": 90, "sm_count": 132, "max_threads": 1024, "max_shared_bytes": 4,
              "l2_bytes": 5, "driver": "580"}  # fmt: skip
    assert codecs.hardware_to_json(Hardware(**stored, uuid="one card")) == stored
    assert codecs.hardware_from_json(stored) == Hardware(**stored)


def test_a_study_has_the_attributes_of_format_1_and_the_manual_names_each():
    attributes = tuner.optimize(replay=write_table(bowl, A=[1, 2], B=[2])).study.user_attrs
    assert attributes.keys() >= {
        "tuner_format", "kernel", "workload", "device", "toolchain", "fingerprint", "replayed",
        "replayed_from", "left_out", "space", "default", "baseline", "has_reference", "flops", "bytes",
        "invocation", "choices", "finished", "weight", "lineage", "best", "contest",
    }  # fmt: skip
    assert attributes["space"].keys() == {"axes", "constraints", "skips", "context"}
    assert attributes["choices"][0] == {"name": "A", "parameters": ["A"], "values": [[1], [2]]}
    manual = (ROOT / "docs/studies.md").read_text()
    assert [name for name in attributes if f"`{name}`" not in manual] == []
