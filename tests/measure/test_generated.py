import threading

from support import write_kernel

from tuner.backends.registry import problems_without_device
from tuner.checking.data import Data
from tuner.checking.given import Given
from tuner.checking.of_spec import oracle_of
from tuner.measure.device_pool import MemoryBudget
from tuner.measure.generated import GeneratedArguments


def test_finalists_data_waits_while_another_workloads_search_lacks_its_own(monkeypatch):
    first, second = problems_without_device(write_kernel(), None, ["200000", "300000"], "sm_90")
    sizes, is_held_up, may_go_on = [], threading.Event(), threading.Event()

    def reference(x):
        sizes.append(len(x))
        return 2 * x

    def buffers_of(problem, looks_ahead):
        data = Data(problem, Given(reference=reference))
        return GeneratedArguments(data, oracle_of(data), MemoryBudget(1, looks_ahead), None, False)

    early, late = buffers_of(first, False), buffers_of(second, True)
    early.for_all(None)
    other = Data.other

    def held_up(data, *arguments):
        if data.problem is second:
            is_held_up.set()
            may_go_on.wait(30)
        return other(data, *arguments)

    monkeypatch.setattr(Data, "other", held_up)
    late.prepare()
    assert is_held_up.wait(30)
    sizes.clear()
    (finalists := threading.Thread(target=early.for_finalists, args=[None])).start()
    finalists.join(0.3)
    may_go_on.set()
    finalists.join()
    assert sizes == sorted(sizes, reverse=True) and {*sizes} == {200_000, 300_000}
