import time

import pytest

from rltv_fiji.compute.threads import map_threads


@pytest.mark.parametrize("threads", [1, 2, 7])
def test_values_keep_their_order_and_calls_may_nest(threads):
    def row(count):
        return map_threads(lambda n: n * n, range(count), threads)

    assert map_threads(row, range(20), threads) == [[n * n for n in range(count)] for count in range(20)]


def test_after_an_error_nothing_more_is_begun_or_still_running():
    ended = []

    def work(item):
        if item == 2:
            raise ValueError("two")
        time.sleep(0.01)
        ended.append(item)

    with pytest.raises(ValueError, match="two"):
        map_threads(work, range(1000), 3)
    at_return = len(ended)
    time.sleep(0.05)
    assert at_return == len(ended) < 900
