"""One build from those of a launch list's source files, each of which is compiled and cached on its own."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import replace

from tuner.records.build import Build, Program


def submit_each(submit: Callable[[Program], Future[Build]], program: Program) -> Future[Build]:
    parts = [submit(source) for source in (replace(program, others=()), *program.others)]
    whole = Future[Build]()

    def part_is_done(part: Future[Build]) -> None:
        with suppress(InvalidStateError):  # It was cancelled, or another part has settled it.
            if part.cancelled():
                whole.cancel()
            elif error := part.exception():
                whole.set_exception(error)
            elif all(other.done() and not other.cancelled() and not other.exception() for other in parts):
                whole.set_result(joined([other.result() for other in parts]))

    def withdraw(_: Future[Build]) -> None:
        for part in parts:
            part.cancel()

    for part in parts:
        part.add_done_callback(part_is_done)
    whole.add_done_callback(withdraw)
    return whole


def joined(parts: Sequence[Build]) -> Build:
    failed = next((part for part in parts if part.error), None)
    if failed:
        return failed
    return Build(
        b"".join(part.image for part in parts),
        tuple(function for part in parts for function in part.functions),
        "\n".join(part.log for part in parts if part.log),
        compile_ms=sum(part.compile_ms for part in parts),
        parts=tuple(parts),
    )
