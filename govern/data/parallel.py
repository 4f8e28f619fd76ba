"""Work on windows in two threads. NumPy, Arrow and DuckDB release Python's lock, so one can read while one measures."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from typing import TypeVar

from threadpoolctl import threadpool_limits

from govern.data.log import ScoringLog
from govern.data.rows import Rows
from govern.data.windows import ALL_TIME, Window

Result = TypeVar("Result")
THREADS = 2
"""Each holds a batch of windows in memory, and more would mostly wait for the lock."""


def each_window(
    log: ScoringLog, windows: Sequence[Window], work: Callable[[Window, Rows], Result], as_of: datetime = ALL_TIME.end
) -> Iterator[Result]:
    """The results in the windows' order."""

    def of_batch(batch: list[Window]) -> list[Result]:
        read = log.read(batch, as_of)[::-1]
        return [work(window, read.pop()) for window in batch]

    pool = ThreadPoolExecutor(THREADS)
    try:
        # The products here are too short for BLAS's own threads, which only get in the way.
        with threadpool_limits(1, "blas"):
            for results in pool.map(of_batch, log.batches(windows)):
                yield from results
    finally:
        pool.shutdown(cancel_futures=True)
