"""What the page is told, without a browser."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from support import cli, write_kernel, write_table

from tuner.report.command import portable_command
from tuner.report.failures import without_folders
from tuner.report.importance import importance
from tuner.system import shipped


def heat_pair(time_of, **domains):
    cli("optimize", "--replay", write_table(time_of, **domains), "--sampler=grid")
    cli("report")
    study = json.loads(re.search('id="numbers">(.*?)</script>', Path("report.html").read_text())[1])[
        "studies"
    ][0]
    return [name for name, _ in study["importance"][:2]], study["heat_pair"]


def test_the_conf_that_a_spec_names_is_named():
    Path("small.conf").write_text("A 1\n")
    spec = write_kernel(parameters=None, space="small.conf", preamble="int mark = A;")
    assert cli("optimize", spec).status == cli("report").status == 0
    assert "<dt>Conf</dt><dd><div>small.conf</div>" in Path("report.html").read_text()


def test_a_parameter_gets_no_credit_for_its_company():
    random = np.random.default_rng(0)
    cause = random.integers(0, 4, 500)
    company = np.where(random.random(500) < 0.7, cause, random.integers(0, 4, 500))
    shares = importance({"company": company, "cause": cause}, np.exp(cause)).shares
    assert shares["cause"] > 0.9 and shares["company"] < 0.05


def test_parameters_that_change_together_share_their_importance_in_any_order():
    lone = np.arange(20) == 7
    columns = {"one": lone.astype(int), "other": 1 - lone, "third": np.arange(20) % 2}
    times_ms = 1 + 5.0 * lone + columns["third"] / 2
    found = importance(columns, times_ms)
    assert found == importance(dict(reversed(columns.items())), times_ms)
    assert found.shares["one"] == found.shares["other"] > 0.3 and found.confounded == [["one", "other"]]


def test_the_heat_map_does_not_open_on_parameters_of_different_kernels():
    def time_of(one, other, both):
        return (one == "-") != (other == "-") and (2 * other if one == "-" else one) + both / 10

    leading, pair = heat_pair(time_of, one=["-", 1, 4, 16], other=["-", 1, 4, 16], both=[1, 2, 3])
    assert set(leading) == {"one", "other"} and pair == ["one", "both"]


def test_the_heat_map_does_not_open_on_parameters_that_move_in_step():
    leading, pair = heat_pair(lambda m, n, k: m == n and m + k / 10, m=[1, 4, 16], n=[1, 4, 16], k=[1, 2, 3])
    assert set(leading) == {"m", "n"} and pair[1] == "k"


@pytest.mark.parametrize(
    ("spec", "conf", "words"),
    [
        ("matmul", "/opt/env/tuner/kernels/matmul/wide.conf", ["matmul", "--conf=wide"]),
        ("matmul", str(shipped.ROOT / "autotuner_search_space.conf"), ["matmul"]),
        ("matmul", "/home/ada/mine.conf", ["matmul", "--conf=mine.conf"]),
        ("/home/ada/scale/spec.yaml", None, ["spec.yaml"]),
    ],
)
def test_a_reports_command_names_no_folder_outside_the_working_one(spec, conf, words):
    about = {"invocation": {"spec": spec, "conf": conf, "backend": "nvcc"}, "workload": {"N": 8}}
    assert portable_command(about) == ["tuner", "run", words[0], "--backend=nvcc", *words[1:], "--set", "N=8"]


def test_a_message_loses_its_folders_and_nothing_else():
    message = "/a b/c/k.cu(3): x / y/z, 8/2/4, (a)/b/c </b> in /opt/cuda/include/half.h:9 -I/opt/more/h"
    expected = "k.cu(3): x / y/z, 8/2/4, (a)/b/c </b> in …/half.h:9 -I…/h"
    assert without_folders(message, {"invocation": {"spec": "/a b/c/spec.yaml"}}) == expected
