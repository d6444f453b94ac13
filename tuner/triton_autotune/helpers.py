"""The objects that the drop-in runs in worker processes, beside the measuring worker."""

import gc
from pathlib import Path

from tuner.build.worker import Compiler
from tuner.system.process import Deadline


class WarmCompiler(Compiler):
    """A build worker that loads Triton before its first order. It has neither torch nor a GPU."""

    def __init__(self, scratch: Path, deadline: Deadline) -> None:
        import tuner.backends.triton.access
        import tuner.backends.triton.captured  # noqa: F401

        gc.freeze()  # A collection would walk through all of Triton, in most builds.
        super().__init__(scratch, deadline)


class Preparer:
    """Makes files that take a second each, which the program need not wait for."""

    def __init__(self, *_: object) -> None:
        pass

    def make_database(self, storage: str) -> None:
        from tuner.study.database import Database

        Database(storage).prepare_to_write()

    def make_tritons_driver(self) -> None:
        from tuner.backends.triton.internals import prepare_driver

        prepare_driver()
