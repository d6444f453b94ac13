"""What the checks say of their own blind spots."""

from dataclasses import replace

import pytest
from support import cli, statuses, write_kernel

import tuner
from tuner.backends.host.clock import was_busy
from tuner.backends.registry import load_kernel
from tuner.checking.doubts import beyond_the_card, idle_parameters
from tuner.problem.spec.problem import SpecProblem
from tuner.records.hardware import typical_hardware
from tuner.records.measurement import Measurement


@pytest.mark.parametrize(("value", "words"), [(0, "y is all zero"), (3, "y is constant (3)")])
def test_an_expected_result_without_variety_gets_a_warning(value, words):
    spec = write_kernel(
        f"EACH(i) y[i] = {value};", reference=f"return 0 * x + {value}", parameters={"A": [1]}
    )
    assert words in cli("optimize", spec).out
    assert words in cli("best", "--json").first["best"]["warnings"][0]


def test_a_parameter_that_changes_nothing_gets_a_warning():
    spec = write_kernel("(void)IDLE; EACH(i) y[i] = 2 * x[i];", parameters={"A": [1, 2], "IDLE": [1, 2]})
    (warning,) = tuner.optimize(spec).best.warnings
    assert warning.startswith("IDLE never changed the binary or the launch")


def test_a_time_beyond_the_card_is_doubted():
    card = replace(typical_hardware("sm_90"), name="NVIDIA H100 80GB HBM3")
    kernel = load_kernel(write_kernel(language="cuda", flops="1000 * N", bytes="8 * N"))
    problem = SpecProblem(kernel, {"N": 10**9}, card)
    assert not list(beyond_the_card(problem, card, 3.0, cold_l2=False))
    bandwidth, arithmetic = beyond_the_card(problem, card, 0.5, cold_l2=False)
    assert "GB/s" in bandwidth and "2,000 TFLOP/s" in arithmetic


def test_a_machine_is_busy_when_others_take_the_core_and_not_when_the_kernel_sleeps():
    assert was_busy(wall_s=1, cpu_s=0.5, preemptions=40)
    assert not was_busy(wall_s=1, cpu_s=0.01, preemptions=0)
    assert not was_busy(wall_s=1, cpu_s=0.97, preemptions=40)


def test_a_default_that_leaves_half_unwritten_is_wrong_and_condemns_nobody(language):
    body = "EACH(i) if (A > 1 || i < n / 2) y[i] = 2 * x[i];"
    spec = write_kernel(body, language, reference=None, default={"A": 1}, parameters={"A": [1, 2, 3]})
    assert statuses(tuner.optimize(spec)) == {1: "wrong_result", 2: "ok", 3: "ok"}


def test_a_few_pairs_do_not_show_that_a_parameter_is_idle():
    def built(a, hint, binary):
        return Measurement({"A": a, "HINT": hint}, "ok", binary=binary)

    pair = [built(1, 0, "one"), built(1, 1, "one")]
    assert len([*idle_parameters(pair)]) == 1
    assert not [*idle_parameters([*pair, built(2, 0, "two"), built(3, 1, "three")])]
