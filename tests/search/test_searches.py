"""One contract for every search, then what the model-based one adds."""

import itertools
import json
import math
import random
import statistics
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from support import bowl, cli, write_kernel, write_table

import tuner
from tuner.backends.registry import problems_without_device
from tuner.problem.expressions import Expression
from tuner.problem.space import Axis, Space
from tuner.records.measurement import Measurement
from tuner.run.options import Options
from tuner.search.builds import Builds
from tuner.search.choose import make_search
from tuner.search.estimate import Estimate
from tuner.search.features import Features, Kind

every_sampler = pytest.mark.parametrize("sampler", ["grid", "random", "tpe", "gp"])


def space_of(constraints=(), **domains):
    axes = [Axis(name, (name,), tuple((value,) for value in values)) for name, values in domains.items()]
    return Space(axes, [Expression(text, "here", domains) for text in constraints])


def measured(configuration, time_of):
    time_ms = time_of(*configuration.values())
    return Measurement(configuration, "ok" if time_ms else "compile_error", time_ms)


def run(sampler, space, time_of, count, seed=0, related=(), in_flight=1):
    search, waiting, done = make_search(Options(sampler=sampler, seed=seed), space, lambda: related), [], []
    while len(done) < count:
        waiting += itertools.islice(iter(search.propose, None), in_flight - len(waiting))
        if not waiting:
            break
        done.append(measured(waiting.pop(0), time_of))
        search.observe(done[-1])
    return done


@every_sampler
@pytest.mark.parametrize("in_flight", [1, 17])
def test_a_search_proposes_every_legal_configuration_once_and_then_stops(sampler, in_flight):
    space = space_of(["(A + B) % 3"], A=range(12), B=range(6), KIND=["only"])
    done = run(sampler, space, lambda a, b, _: None if a < 3 else bowl(a, b), 99, in_flight=in_flight)
    assert len(done) == len(space.members(m.params for m in done)) == 48


@every_sampler
@pytest.mark.parametrize("time_ms", [None, 1.0], ids=["all fail", "all equal"])
def test_a_search_goes_on_when_results_tell_it_nothing(sampler, time_ms):
    assert len(run(sampler, space_of(A=range(5), B=["x", "y", 2, 2.5]), lambda *_: time_ms, 99)) == 20
    assert len(run(sampler, space_of(A=[1]), lambda *_: time_ms, 99)) == 1


@every_sampler
def test_a_resumed_study_repeats_nothing_whichever_sampler_goes_on(sampler):
    table = write_table(bowl, A=range(8), B=range(6))
    steps = [(sampler, 5), (sampler, 10), (sampler, 10), ("tpe", 20), ("grid", None)]
    results = [tuner.optimize(replay=table, sampler=name, trials=trials).results[0] for name, trials in steps]
    assert [result.measured_now for result in results] == [5, 5, 0, 10, 28]
    assert len({tuple(trial.params.items()) for trial in results[-1].study.trials}) == 48


@every_sampler
def test_a_seed_gives_the_same_replay_each_time(sampler):
    table = write_table(bowl, A=range(12), B=range(9))
    one, other = (
        tuner.optimize(replay=table, sampler=sampler, trials=25, seed=3, storage=f"{n}.db") for n in "ab"
    )
    assert one.measurements == other.measurements


@every_sampler
def test_excluded_points_eat_no_budget(sampler):
    space = space_of(["(A + 3 * B) % 10 == 0"], A=range(20), B=range(20))
    assert len(space.members(m.params for m in run(sampler, space, bowl, 20))) == 20


@pytest.mark.parametrize("sampler", ["tpe", "gp"])
def test_failures_are_sampled_less_than_by_chance(sampler):
    space = space_of(A=range(8), B=range(8), C=range(8))

    def time_of(a, b, c):
        return None if a >= 6 else bowl(a, b) + c / 9

    assert (
        statistics.mean(not m.ok for seed in range(4) for m in run(sampler, space, time_of, 50, seed)) < 0.2
    )


@pytest.mark.parametrize("sampler", ["random", "tpe", "gp"])
def test_a_trillion_combinations_are_searched_without_listing_them(sampler):
    space = space_of(["A + B < 9", "K != L"], **dict.fromkeys("ABCDEFGHIJKL", range(10)))
    done = run(sampler, space, lambda *values: 1 + sum(values), 40)
    assert len(space.members(m.params for m in done)) == 40
    assert sampler != "gp" or min(m.cost for m in done) < 15  # The mean is 52.


def test_a_grid_over_a_trillion_is_refused_with_the_count():
    parameters = {f"P{number}": list(range(10)) for number in range(12)}
    ran = cli("optimize", write_kernel(";".join(parameters) + ";", parameters=parameters), "--sampler=grid")
    assert ran.status == 2 and "1,000,000,000,000 combinations" in ran.err


VALLEY = space_of(A=range(1, 17), B=range(1, 17), C=range(1, 9))


def valley(a, b, c):
    return 1 + (math.log2(a * b) - 5) ** 2 / 8 + (a - 4) ** 2 / 60 + abs(c - 6) / 5


def study_of(time_of, share=1.0):
    study = [measured(VALLEY.configuration(row), time_of) for row in VALLEY.grid()]
    return random.Random(0).sample(study, int(share * len(study)))


def best(done):
    return min(m.cost for m in done)


@pytest.mark.parametrize("in_flight", [1, 8])
def test_the_model_finds_what_chance_does_not(in_flight):
    found = {
        s: [best(run(s, VALLEY, valley, 40 + in_flight, seed, (), in_flight)) for seed in range(4)]
        for s in ("gp", "random")
    }
    assert max(found["gp"]) < 1.03 < statistics.mean(found["random"])


@pytest.mark.parametrize("share", [1.0, 0.05], ids=["whole", "sparse"])
def test_a_related_study_leads_there_in_a_few_steps(share):
    related = study_of(lambda a, b, c: 7 * valley(a, b + 1, c), share)
    assert best(run("gp", VALLEY, valley, 8, related=[related])) < 1.05


def test_a_misleading_or_useless_study_does_little_harm():
    useless = [replace(m, status="crash", time_ms=None) for m in study_of(valley)]
    for related in (study_of(lambda *values: 1 / valley(*values)), useless):
        assert best(run("gp", VALLEY, valley, 50, related=[related])) < 1.05


def test_a_table_with_the_same_columns_steers_but_its_times_are_never_reported():
    domains = {"A": range(1, 17), "B": range(1, 17), "C": range(1, 9)}
    tuner.optimize(replay=write_table(valley, "fast.csv", **domains), sampler="grid")
    slow = write_table(lambda *values: 10 * valley(*values), "slow.csv", **domains)
    steered = tuner.optimize(replay=slow, trials=2)
    assert [m.cost >= 10 for m in steered.measurements] == [True, True] and steered.best.time_ms == 10
    assert tuner.optimize(replay=slow, trials=2, study="alone", transfer=False).best.time_ms > 10


def test_auto_is_the_grid_where_the_budget_covers_the_space():
    space = space_of(A=range(8), B=range(6))
    kinds = [type(make_search(Options(trials=trials), space, tuple)).__name__ for trials in (None, 48, 47)]
    assert kinds == ["GridSearch", "GridSearch", "GPSearch"]


def test_patience_stops_a_search_that_gains_nothing_and_a_rerun_adds_nothing():
    table = write_table(bowl, A=range(20), B=range(20))
    first, again = (tuner.optimize(replay=table, patience=12).results[0] for _ in range(2))
    assert 12 < first.measured_now < 60 and first.best.time_ms < 1.2 and again.measured_now == 0


def test_time_stops_a_search_and_the_winner_is_still_confirmed():
    spec = write_kernel("spin_us(20000); EACH(i) y[i] = 2 * x[i];", parameters={"A": list(range(90))})
    ran = cli("optimize", spec, "--time=0.5s", "--json")
    assert (
        1 <= ran.first["measured_now"] < 10 and ran.first["best"]["confirmed"] and "the time is up" in ran.err
    )


def test_a_shipped_recording_of_another_shape_steers_and_one_of_the_same_shape_does_not(monkeypatch):
    monkeypatch.setattr("tuner.system.shipped.RECORDINGS", Path.cwd())
    write_table(lambda a: 1 + (a != 23), "twice_here.csv", A=range(40))
    Path("twice_here.json").write_text(json.dumps({"kernel": "twice", "workload": {"N": 500}}))
    spec = write_kernel(parameters={"A": list(range(40))})

    def first_tried(*flags):
        ran = cli("optimize", spec, "--trials=1", f"--storage={len(flags)}.db", "--json", *flags)
        return ran.first["best"]["params"]["A"], "steering by the recording twice_here of N=500" in ran.err

    assert first_tried() == (23, True)
    assert first_tried("--shape=500") == first_tried("--no-transfer", "--shape=1000") != (23, False)


def quantities_seen(**keys):
    (problem,) = problems_without_device(write_kernel(language="cuda", **keys), None, [], "sm_90")
    features = Features(problem.space)
    return problem.space, features.of(problem.space.grid())[features.kinds == Kind.QUANTITY]


def test_the_model_sees_blocks_and_waves_and_each_formula_that_says_something_new():
    formulas = {"SAME": "B * A", "TEXT": "'x' if A > 3 else 'y'", "BROKEN": "A / 0", "ODD": "A * B % 3"}
    keys = {"parameters": {"A": [*range(1, 9)], "B": [1, 7, 33, 50]}, "formulas": formulas}
    space, (blocks, busy_share, odd) = quantities_seen(**keys, launch={"grid": ["A", "B"], "block": 32})
    products = np.array([math.prod(space.configuration(row).values()) for row in space.grid()])
    np.testing.assert_allclose(blocks, np.log(products) / np.log(400), atol=1e-6)
    assert set(products[busy_share == 1]) == {132, 264} and set(products[odd == 0] % 3) == {0}


def test_a_formula_leads_the_search_where_the_parameters_alone_do_not():
    keys = {"parameters": {"A": [*range(1, 25)], "B": [*range(1, 25)]}, "launch": {"grid": 1, "block": 32}}

    def found(**formulas):
        space, _ = quantities_seen(**keys, formulas=formulas)
        return [best(run("gp", space, lambda a, b: 1 + a * b % 101 / 20, 14, seed)) for seed in range(4)]

    assert max(found(LEFT_OVER="A * B % 101")) <= 1.05 < statistics.mean(found())


@pytest.mark.parametrize(("names", "products"), [("BLOCK_M BLOCK_N WARP_M", 2), ("BX BY", 1), ("A B", 0)])
def test_sizes_with_like_names_are_also_seen_as_a_product(names, products):
    features = Features(space_of(**dict.fromkeys(names.split(), (1, 2, 4))))
    assert (features.kinds == Kind.PRODUCT).sum() == products


def test_results_overrule_the_liking_for_powers_of_two():
    space = space_of(TILE_M=range(16, 257, 16), TILE_N=range(16, 257, 16), C=range(4))

    def time_of(m, n, c):
        return 1 + abs(m - 208) / 200 + abs(n - 80) / 200 + c / 9

    assert max(best(run("gp", space, time_of, 40, seed)) for seed in range(4)) == 1


def space_estimated_by(estimate, **keys):
    parameters = {name: [*range(1, 41)] for name in "ABC"}
    spec = write_kernel(**{"parameters": parameters, "estimate": estimate} | keys)
    return problems_without_device(spec, None, [], "sm_90")[0].space


def test_it_keeps_away_from_what_spilled_in_another_workloads_builds():
    """That study has no times, and which configurations spill follows no pattern."""
    space = space_of(**{name: range(1, 7) for name in "ABC"})

    def built(params):
        spills = random.Random(str(params)).random() < 0.5
        return Measurement(params, "launch_error", registers=128, spill_bytes=4096 * spills)

    def spilling(related):
        search, spills = make_search(Options(sampler="gp"), space, lambda: related), []
        for _ in range(40):
            last = built(search.propose())
            time_ms = (3 if last.spill_bytes else 1) + sum(last.params.values()) / 100
            search.observe(replace(last, status="ok", time_ms=time_ms))
            spills.append(bool(last.spill_bytes))
        return sum(spills[10:])

    assert 2 * spilling([[built(space.configuration(row)) for row in space.grid()]]) < spilling([])


def test_a_build_of_another_workload_is_known_and_the_others_are_inferred():
    space = space_of(A=range(1, 9), B=range(1, 9))
    features = Features(space)
    builds, rows = Builds(space, features), space.grid()
    index = {tuple(row): position for position, row in enumerate(rows.tolist())}
    builds.note(
        Measurement({"A": a, "B": b}, "ok", 1.0, registers=16 * 2 ** (a // 2), spill_bytes=4096 * (a == 8))
        for a in (2, 4, 8)
        for b in (1, 8)
    )
    registers, spills = builds.of(index, features.of(rows)).reshape(2, 8, 8)
    assert [registers[1, 0], registers[7, 7], spills[3, 0], spills[7, 0]] == [0.25, 1, 0, 1]
    assert 0.5 < registers[5, 3] < 1 and spills[1, 3] < 0.1 < 0.7 < spills[7, 3]


def test_a_rough_estimate_leads_to_a_narrow_best_that_results_alone_do_not_find():
    def time_of(a, b, c):
        return (1 + a * b % 401 / 40) * (1 + abs(c - 9) / 100)

    def found(estimate):
        return [best(run("gp", space_estimated_by(estimate), time_of, 20, seed)) for seed in range(4)]

    assert max(found("5 + A * B % 401")) <= 1.04 < 1.06 < statistics.mean(found([]))


def test_results_overrule_an_estimate_that_is_backwards():
    def time_of(a, b, c):
        return 1 + ((a - 30) ** 2 + (b - 33) ** 2 + (c - 28) ** 2) / 500

    assert best(run("gp", space_estimated_by("A + B + C"), time_of, 60)) <= 1.05


def test_each_configuration_has_the_first_estimate_whose_parameters_it_has():
    keys = {"parameters": {"A": [1, 2], "B": [3, 4]}, "only_for": {"A == 2": ["B"]}}
    space = space_estimated_by(["10 - B", "6.5"], **keys)
    ranked = Estimate.of_space(space, np.random.default_rng(0)).leaders[:3]
    assert [[*space.configuration(row).values()] for row in ranked] == [[2, 4], [1], [2, 3]]


@pytest.mark.parametrize(
    ("estimate", "cause"), [("D", "unknown name"), ("gcd(A)", "cannot"), ("'x'", "number")]
)
def test_a_mistake_in_an_estimate_is_named(estimate, cause):
    with pytest.raises(tuner.InputError, match=f"spec.yaml:.*estimate.*{cause}"):
        space_estimated_by(estimate)
