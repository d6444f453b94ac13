"""How the ranks of a job share winners. Each is a process, and a made-up result stands in for its tuning."""

import subprocess
import sys

from support import finish, write_kernel

RANK = """
import sys
from datetime import datetime
from tuner.backends.registry import problems_without_device
from tuner.triton_autotune.store import Store
from tuner.problem.subject import Subject
from tuner.records.hardware import typical_hardware
from tuner.records.measurement import Measurement
from tuner.records.winner import Winner
from tuner.study.identity import study_name
from tuner.study.record import Record
from tuner.study.writer import Writer

(problem,), store = problems_without_device(sys.argv[1], None, [], "sm_90"), Store("new/tuner.db")
subject = Subject("twice", problem.workload, problem.space, typical_hardware("sm_90"), "made up", {})
print(store.find(subject), flush=True)
input()
with store.turn(subject):
    if not (outcome := store.find(subject)):
        with Writer(store.database) as writer:
            name = study_name(subject, None, False, False)
            record = Record(store.database, writer, subject, name, None, {})
            record.add(Measurement(problem.first, "ok", 1.5), datetime.now())
            record.finish(Winner(problem.first, 1.5, confirmed=True), "")
print(outcome.winner.time_ms if outcome else "tuned")
"""


def test_of_the_ranks_that_find_no_winner_one_tunes_and_the_others_get_its_winner():
    command = [sys.executable, "-c", RANK, write_kernel()]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    ranks = [subprocess.Popen(command, text=True, **pipes) for _ in range(3)]
    assert [rank.stdout.readline() for rank in ranks] == ["None\n"] * 3
    for rank in ranks:
        print(file=rank.stdin, flush=True)
    assert sorted(finish(rank).out for rank in ranks) == ["1.5\n", "1.5\n", "tuned\n"]
