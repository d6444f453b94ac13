"""The ranks of one machine share its cores. Each `SharedCores` stands for a rank."""

import threading
from contextlib import ExitStack
from pathlib import Path

from tuner.system import cores


def test_a_rank_gets_one_job_while_another_holds_every_core_and_more_when_that_ends(monkeypatch):
    def second_job():
        with late.core():
            events.append("second job")

    monkeypatch.setattr(cores, "own_cores", lambda: [0, 1])
    monkeypatch.setattr("tempfile.tempdir", str(Path.cwd()))
    early = cores.SharedCores()
    late = cores.SharedCores()
    events = []
    with ExitStack() as early_jobs, ExitStack() as late_jobs:
        for _ in range(2):
            early_jobs.enter_context(early.core())
        late_jobs.enter_context(late.core())
        waiting = threading.Thread(target=second_job, daemon=True)
        waiting.start()
        waiting.join(0.2)
        events.append("cores are free")
        early_jobs.close()
        waiting.join(60)
    assert events == ["cores are free", "second job"]
