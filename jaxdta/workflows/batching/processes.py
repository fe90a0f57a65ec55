"""Workers that are processes on this machine."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from contextlib import ExitStack, contextmanager

from jaxdta.errors import InputError
from jaxdta.workflows.batching.cases import Row
from jaxdta.workflows.batching.workers import Chunk, Work


class Processes:
    """The standard library's pool, started anew whenever a death has broken it."""

    def __init__(self, count: int, stack: ExitStack) -> None:
        self.count, self._stack = count, stack
        self._renew()

    def _renew(self) -> None:
        # JAX's threads do not survive a fork.
        context = multiprocessing.get_context("spawn")
        self.pool = ProcessPoolExecutor(self.count, context, initializer=_end_with_parent)
        self._stack.callback(self.pool.shutdown, cancel_futures=True)

    def run(self, work: Work, chunks: Sequence[Chunk]) -> Iterator[list[Row] | None]:
        while chunks:
            lost = []
            for chunk, future in [(chunk, self._submit(work, chunk)) for chunk in chunks]:
                try:
                    yield future.result()
                except BrokenExecutor:
                    lost.append(chunk)
            # The pool takes chunks in order, so those after the first few had not begun.
            yield from (None for _ in lost[: self.count])
            chunks = lost[self.count :]

    def _submit(self, work: Work, chunk: Chunk) -> Future[list[Row]]:
        try:
            return self.pool.submit(work, chunk)
        except BrokenExecutor:
            self._renew()
            return self.pool.submit(work, chunk)


@contextmanager
def local_processes(count: int, prepare: Callable[[], None]) -> Generator[Processes]:
    with ExitStack() as stack:
        processes = Processes(count, stack)
        try:
            for future in [processes.pool.submit(prepare) for _ in range(count)]:
                future.result()
        except BrokenExecutor:
            raise InputError(
                "The worker processes did not start. Use fewer --workers. In a script, call batch "
                'under if __name__ == "__main__".'
            ) from None
        yield processes


def _end_with_parent() -> None:
    """A worker that outlived a killed or interrupted batch would write beside the rerun."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_DFL)
    threading.Thread(target=watch, daemon=True).start()
