"""Threads kept for many short rounds of tasks, where starting new ones would cost a tenth."""

from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Self

from fastimpute.kernels.threads import Item, Outcome, serial, thread_count


class Crew:
    """The calling thread and others, which start when first needed and end with the `with`."""

    def __init__(self, n_jobs: int | None) -> None:
        self.size = thread_count(n_jobs)
        self._others = ThreadPoolExecutor(max(self.size - 1, 1))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._others.shutdown()

    def run(self, task: Callable[[Item], Outcome], items: Sequence[Item]) -> list[Outcome]:
        """As `run_tasks`."""
        waiting, outcomes = enumerate(items), {}

        def work() -> None:
            try:
                with serial():
                    for place, item in waiting:
                        outcomes[place] = task(item)
            finally:
                deque(waiting, maxlen=0)  # after an error or Ctrl-C, nobody starts another task

        others = [self._others.submit(work) for _ in range(min(self.size, len(items)) - 1)]
        work()
        for other in others:
            other.result()
        return [outcomes[place] for place in range(len(items))]
