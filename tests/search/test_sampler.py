"""GPSampler in studies that the tuner knows nothing of."""

import pickle
from statistics import median

import optuna
import pytest
from support import bowl

import tuner

SPACE = {"a": list(range(12)), "b": list(range(6))}


def objective(trial):
    a, b = (trial.suggest_categorical(name, choices) for name, choices in SPACE.items())
    if a == 0:
        raise optuna.TrialPruned
    return bowl(a, b)


def test_it_tries_each_legal_combination_once_and_stops():
    study = optuna.create_study(sampler=tuner.GPSampler(SPACE, lambda p: p["a"] + p["b"] < 8, seed=0))
    study.optimize(objective, n_trials=100)
    tried = [tuple(trial.params.values()) for trial in study.trials]
    assert sorted(tried) == [(a, b) for a in range(12) for b in range(6) if a + b < 8]


def test_it_learns_the_space_by_itself_and_resumes_after_pickling():
    study = optuna.create_study(sampler=tuner.GPSampler(seed=1))
    study.optimize(objective, n_trials=10)
    study.sampler = pickle.loads(pickle.dumps(study.sampler))
    study.optimize(objective, n_trials=15)
    assert len({tuple(trial.params.values()) for trial in study.trials}) == 25
    assert study.best_params == {"a": 5, "b": 2}


def test_a_batch_of_asks_is_distinct():
    study = optuna.create_study(sampler=tuner.GPSampler(SPACE, seed=0))
    study.optimize(objective, n_trials=8)
    distributions = study.trials[0].distributions
    for _ in range(16):
        study.ask(distributions)
    assert len({tuple(trial.params.values()) for trial in study.trials}) == 24


@pytest.mark.parametrize("offset", [0, 20, 100])
def test_numbers_groups_and_maximizing_values_of_any_sign(offset):
    def score(trial):
        rows, columns = map(
            int, trial.suggest_categorical("tile", ["8x8", "8x16", "16x16", "32x16"]).split("x")
        )
        trial.suggest_categorical("ignored", [None, "other"])
        depth, rate = trial.suggest_int("depth", 1, 30), trial.suggest_float("rate", 0.0, 1.0)
        return offset - 10 - abs(depth - 21) - 10 * abs(rate - 0.3) - abs(rows * columns - 256) / 50

    def best(seed):
        study = optuna.create_study(direction="maximize", sampler=tuner.GPSampler(seed=seed))
        study.optimize(score, n_trials=50)
        return study.best_value

    assert median(map(best, range(3))) > offset - 11.5  # Random search reaches that in one run of five.
