"""Choosing the winner by energy, with a made-up counter and on a GPU."""

from pathlib import Path
from types import SimpleNamespace

import pytest
from made_up_energy import DRAWING, Card
from support import DOUBLING, cli, write_kernel

import tuner
from tuner.measure import energy
from tuner.measure.energy_rounds import confirm_by_energy
from tuner.records.objectives import Consumption
from tuner.records.values import Configuration


@pytest.fixture
def spec(monkeypatch):
    monkeypatch.setattr("tuner.measure.measurer.WORKER", "made_up_energy:MeasuringWorker")
    return write_kernel(DOUBLING + DRAWING, default={"A": 1})


def test_each_objective_has_its_own_winner_and_study(spec):
    ran = cli("optimize", spec, "--objective=energy", "--json").first
    best = ran["best"]
    assert (ran["objective"], best["params"], best["fastest"]["params"]) == ("energy", {"A": 3}, {"A": 1})
    figures = best["energy_j"], best["power_w"], best["time_ms"], best["default_j"]
    assert figures == pytest.approx((0.464, 290, 1.6, 0.6), rel=0.01) and best["confirmed"]
    assert [t["params"]["A"] for t in cli("trials", "--json").json if "energy_j" not in t] == [4]
    shown = cli("best").out
    assert "% less energy and 60.0% more time than the fastest, A=1 (" in shown and " W " in shown
    assert cli("report").status == 0 and "less energy" in next(Path().rglob("*.html")).read_text()
    again = tuner.optimize(spec, objective="energy")
    assert again.results[0].measured_now == 0 and again.to_json()["results"][0]["best"] == best
    assert again.study.best_params == {"A": 3}

    assert tuner.optimize(spec, objective="edp").best.params == {"A": 2}
    by_time = cli("optimize", spec, "--json")
    assert by_time.first["best"]["params"] == {"A": 1} and "from 'edp' to 'time'" in by_time.err
    assert not {"energy_j", "fastest"} & by_time.first["best"].keys()


def test_a_window_runs_from_step_to_step(monkeypatch):
    monkeypatch.setattr(energy, "time", card := Card(lambda: 500))
    window = energy.measure_window(lambda: 2.0, card.joules, 0.3)
    assert window.consumption().energy_j == pytest.approx(1.0, rel=0.01)
    assert 0.6 <= card.now < 0.61  # It settles until 0.237 s, and takes the steps from 0.3 s to 0.6 s.


def test_a_window_doubles_under_a_swinging_load_and_a_late_reading_changes_nothing(monkeypatch):
    monkeypatch.setattr(energy, "time", card := Card(None))

    def joules():
        card.sleep(0.02 if 0.295 < card.now < 0.3 else 0.001)
        step = int(card.now * 10)
        return 70 * step + 10 * (step % 2)

    assert energy.measure_window(lambda: 2.0, joules, 0.3).power_w == pytest.approx(700, rel=0.01)
    assert 0.9 <= card.now < 0.91


def test_what_is_done_between_runs_is_taken_off():
    restoring = energy.Window(power_w=200, time_ms=0.002, period_ms=3)
    both = energy.Window(power_w=(3 * 200 + 600) / 4, time_ms=1, period_ms=4)
    assert both.consumption(restoring).energy_j == pytest.approx(0.6)


def test_a_gap_within_the_noise_is_a_tie_and_rough_joules_are_flagged():
    watts = {1: iter([500, 520, 510]), 2: iter([530, 515, 525]), 3: iter([560, 570, 565])}
    rounds = SimpleNamespace(enter=lambda params: lambda: Consumption(1, next(watts[params["A"]]), share=0.1))
    winner = confirm_by_energy("energy", rounds, [Configuration(A=a) for a in (3, 2, 1)], None, False)
    assert (winner.params, [tie.params for tie in winner.ties]) == ({"A": 1}, [{"A": 2}])
    assert winner.energy_j == pytest.approx(0.51) and "90% of the time" in winner.warnings[0]


def test_a_counter_that_stands_still_is_the_machines_fault(monkeypatch):
    monkeypatch.setattr(energy, "time", card := Card(lambda: 0))
    with pytest.raises(tuner.MachineError, match="does not move"):
        energy.measure_window(lambda: 2.0, card.joules, 0.3)


def test_without_a_counter_it_is_exit_3_and_nothing_is_stored():
    ran = cli("optimize", write_kernel(), "--objective=energy")
    assert ran.status == 3 and "energy counter" in ran.err and not Path("studies").exists()
    assert "did you mean 'energy'" in cli("optimize", "spec.yaml", "--objective=enrgy").err


@pytest.mark.no_driver
def test_a_recording_does_not_stand_in_for_the_counter():
    assert cli("optimize", "matmul", "--objective=edp").status == 3


@pytest.mark.gpu
def test_on_a_gpu_a_kernel_that_idles_ten_times_as_long_loses_without_a_window():
    spec = write_kernel(DOUBLING + "spin_us(A);", "cuda", parameters={"A": [50, 500]}, default={"A": 50})
    result = tuner.optimize(spec, objective="energy")
    assert result.best.params == {"A": 50} and 10 < result.best.power_w < 1500, result.best
    assert [m.energy_j is None for m in result.measurements] == [False, True], result.measurements
