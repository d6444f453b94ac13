"""The rules of timing, on made-up samples, and then on kernels that take a known time."""

import itertools
import math
import random
from pathlib import Path

import pytest
from support import DOUBLING, cli, write_kernel

import tuner
from tuner.backends.gpu.monitor import disturbances
from tuner.measure import timing
from tuner.measure.final_rounds import confirm
from tuner.records.values import Configuration


def noisy(time_ms, noise, seed=0):
    source = random.Random(seed)
    return lambda: time_ms * (1 + abs(source.gauss(0, noise)))


def test_samples_follow_the_noise_and_a_clear_loser_stops_early():
    def count(sample):
        return len(timing.collect(sample, timing.Policy(), best_ms=1.0))

    assert count(noisy(2, 0.05)) == 3
    assert count(noisy(1, 0.001)) == timing.MIN_SAMPLES
    assert timing.MIN_SAMPLES < count(noisy(1, 0.1)) <= timing.MAX_SAMPLES


def test_a_cubin_that_spills_is_given_up_sooner():
    assert timing.is_hopeless(1.5, 1.0, spill_bytes=4096) and not timing.is_hopeless(1.5, 1.0, spill_bytes=0)
    assert not timing.is_hopeless(0.9, 1.0, spill_bytes=4096)


class DriftingRounds:
    """Everything slows and recovers by 3% as the rounds go on, with some noise on top."""

    patience_s = math.inf
    at_a_time = 15

    def __init__(self, times):
        self.times, self.clock, self.noise = times, itertools.count(), random.Random(1)

    def enter(self, contestant):
        time_ms = self.times[contestant and contestant["A"]]
        return lambda: time_ms * (1 + 0.03 * math.sin(next(self.clock) / 40)) * self.noise.gauss(1, 0.002)


def test_a_gap_of_one_percent_is_found_under_drift_and_a_tie_is_called_a_tie():
    rounds = DriftingRounds({"slower": 1.01, "fast": 1.0, "same": 1.0, "default": 2.0, None: 1.05})
    finalists = [Configuration(A=name) for name in ("slower", "fast", "same")]
    winner = confirm(rounds, finalists, Configuration(A="default"), baseline=True)
    assert {winner.params["A"], *(tie.params["A"] for tie in winner.ties)} == {"fast", "same"}
    assert winner.default_ms / winner.time_ms == pytest.approx(2, rel=0.005)
    assert winner.baseline_ms / winner.time_ms == pytest.approx(1.05, rel=0.005)


def test_endless_throttling_gives_a_time_and_a_flag():
    assert len(timing.collect(noisy(5, 2.0), timing.Policy(), math.inf)) <= timing.MAX_SAMPLES
    assert disturbances(0x04, 1) == {"the GPU was throttled (power cap)"}
    assert disturbances(0x01, 1) == set()
    assert disturbances(0, 2) == {"another process was using the GPU"}


def test_kernels_of_2_and_3_microseconds_are_ranked_rightly(language):
    spec = write_kernel(f"spin_us(A); {DOUBLING}", language, parameters={"A": [3, 2]}, default={"A": 3})
    best = tuner.optimize(spec, workloads={"N": 4}).best
    assert best.params == {"A": 2} and best.confirmed and not best.ties


def test_the_policy_is_obeyed_and_each_one_has_its_own_study(language):
    spec = write_kernel(language=language, parameters={"A": [1]})
    flags = [["-i", "7"], ["--iters=4", "--warmup=2"], ["-i", "4", "--skip-warmup"], ["-i", "4", "--l2=cold"]]
    ran = [cli("optimize", spec, *words) for words in flags]
    assert [trial["samples"] for trial in cli("trials", "--json").json] == [7, 4, 4, 4]
    assert "0 warm-ups, 4 samples, warm L2" in ran[2].out and "cold L2" in ran[3].out
    assert "the timing changed from" in ran[1].err


def test_warm_up_launches_are_really_made():
    body = f'FILE* f = fopen("{Path.cwd()}/calls", "a"); fputc(0, f); fclose(f); spin_us(300); {DOUBLING}'
    spec, calls = write_kernel(body, parameters={"A": [1]}), []
    for warmup in (5, 25):
        Path("calls").write_text("")
        tuner.optimize(
            spec, warmup=warmup, iters=3, progress=lambda _: calls.append(Path("calls").stat().st_size)
        )
    assert calls[0] > 5 + 3 and calls[1] - calls[0] == 25 - 5  # The other launches are checked.


def test_configurations_with_the_same_binary_and_launch_are_timed_once(language):
    spec = write_kernel(
        f"static_assert(SAME); {DOUBLING}", language, parameters={"A": [1, 2], "SAME": [1, 2, 3]}
    )
    result = tuner.optimize(spec)
    assert len(result.measurements) == 6
    assert len({(m.binary, m.time_ms, m.spread_ms) for m in result.measurements}) == 2


def test_a_baseline_is_checked_and_compared():
    spec = write_kernel(baseline="baseline.py:numpy", flops="N", bytes="8 * N", parameters={"A": [1]})
    Path("baseline.py").write_text(
        "import numpy as np\ndef numpy(y, x, n):\n    return lambda: np.multiply(x, 2, y)\n"
    )
    out = cli("optimize", spec).out
    assert "× the speed of numpy" in out and "TFLOP/s" in out and "GB/s" in out


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("import no_such_library", "no_such_library"),
        ("def numpy(y, x, n): return lambda: None", "not written"),
    ],
)
def test_a_baseline_that_fails_costs_only_the_comparison(code, reason):
    Path("baseline.py").write_text(code)
    ran = cli("optimize", write_kernel(baseline="baseline.py:numpy", parameters={"A": [1]}), "--json")
    assert ran.first["best"]["baseline_ms"] is None
    assert "no comparison with numpy" in ran.err and reason in ran.err
