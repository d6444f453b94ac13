"""What the study of a call is about, and so when a stored winner still holds."""

import inspect
from collections.abc import Iterator
from functools import partial
from types import FunctionType
from typing import Any

import triton
from triton.language import constexpr

from tuner.backends.triton import internals
from tuner.backends.triton.internals import JITCallable
from tuner.problem.subject import Subject
from tuner.records.hardware import Hardware
from tuner.records.winners_file import HOW_CHOSEN
from tuner.system.code_digest import behaviour_digest
from tuner.system.digest import digest
from tuner.triton_autotune.call import Invocation
from tuner.triton_autotune.candidates import Candidates, as_value
from tuner.triton_autotune.packing import ModulePart, is_everywhere, scope_of

TIMING = "adaptive samples, cold L2"
CHECKS = "2"
"""The version of the rules that a call is checked by. Raise it, and every stored winner is tuned again."""


def subject_of(call: Invocation, candidates: Candidates, hardware: Hardware) -> Subject:
    *heuristics, function = internals.layers_of(call.autotuner.fn)
    extras = call.extras
    toolchain = f"Triton {triton.__version__}"
    tuned = [value for config in call.autotuner.configs for value in config.kwargs.values()]
    tuned += [value for values in extras.space.values() for value in values]
    passed = [value for value in [*call.arguments.values(), *tuned] if isinstance(value, JITCallable)]
    rules = [layer.values for layer in heuristics]
    fingerprint = {
        "source": source_digest(function, sorted(set(map(source_digest, passed))), rules),
        "checking": source_digest(extras.reference, extras.check, extras.rtol, extras.atol),
        "device": hardware.name,
        "toolchain": toolchain,
        "timing": TIMING,
    }
    history = call.history
    if not history.code_digest:  # Once, since what the user's functions hold may change as they are called.
        hooks = list(dict.fromkeys(config.pre_hook for config in call.autotuner.configs))
        timers = internals.given_timer(call.autotuner), internals.own_bench(call.autotuner)
        functions = [function, rules, extras.reference, extras.check, *timers, *hooks]
        history.code_digest = behaviour_digest(functions, _unwrapped)
    code = history.code_digest, behaviour_digest(passed, _unwrapped), _grid_digest(call.keywords.get("grid"))
    fingerprint[HOW_CHOSEN] = digest(CHECKS, candidates.digest, extras.trials, code)
    return Subject(
        call.kernel,
        call.workload,
        candidates.space,
        hardware,
        toolchain,
        fingerprint,
        candidates.first,
        has_reference=bool(extras.reference or extras.check),
        measured_first=candidates.listed if extras.space else (),
    )


def _grid_digest(grid: Any) -> str:
    """Of its own code alone. The sizes that it names differ from call to call."""
    code = getattr(grid, "__code__", None)
    if not code:
        return ""
    return digest(code.co_code, code.co_names, [v for v in code.co_consts if isinstance(v, int | str)])


def _unwrapped(thing: Any) -> Any:
    if isinstance(thing, constexpr):
        return _unwrapped(thing.value)
    return thing.fn if isinstance(thing, JITCallable) else thing


def source_digest(*things: Any) -> str:
    """Of the text of these functions, and of the kernels and constants that a kernel names.

    Stored studies are found by it, so it never changes. `behaviour_digest` sees further.
    """
    return digest(list(_texts(things, set())))


def _texts(thing: Any, seen: set[int]) -> Iterator[str]:
    if isinstance(thing, JITCallable) and not is_everywhere(thing.__module__):
        if id(thing) not in seen:
            seen.add(id(thing))
            yield thing.src
            yield str([getattr(thing, name, None) for name in ("noinline", "do_not_specialize")])
            yield from _texts(scope_of(thing), seen)
    elif isinstance(thing, dict | tuple | list):
        for item in thing.values() if isinstance(thing, dict) else thing:
            yield from _texts(item, seen)
    elif isinstance(thing, ModulePart):
        yield from _texts(thing.attributes, seen)
    elif isinstance(thing, constexpr):
        yield from _texts(thing.value, seen)
    elif isinstance(thing, partial):
        yield from _texts([thing.func, thing.args, thing.keywords], seen)
    elif isinstance(thing, type) and internals.members_of_aggregate(thing) is not None:
        yield from _texts(internals.members_of_aggregate(thing), seen)
    elif isinstance(thing, FunctionType) and not is_everywhere(thing.__module__):
        try:
            yield inspect.getsource(thing)
        except OSError:  # Typed at a prompt.
            yield thing.__code__.co_code.hex()
    else:
        yield str(as_value(thing))
