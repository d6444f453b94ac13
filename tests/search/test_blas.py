import numpy as np
from threadpoolctl import threadpool_info, threadpool_limits

from tuner.checking.calling import call_by_name
from tuner.system.blas import one_thread


def threads():
    np.ones((2, 2)) @ np.ones((2, 2))
    return max(library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas")


def test_a_reference_has_all_threads_while_a_search_makes_do_with_one():
    with threadpool_limits(2, "blas"):
        with one_thread():
            assert [threads(), call_by_name(threads, {}, {}), threads()] == [1, 2, 1]
        assert threads() == 2
