"""Workers that belong to a Dask cluster. Only this file needs the extra `dask`."""

from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from jaxdta.errors import InputError
from jaxdta.workflows.batching.cases import Row
from jaxdta.workflows.batching.workers import Chunk, Work

try:
    from distributed import Client, KilledWorker, Security, as_completed
    from distributed.comm.addressing import resolve_address
except ImportError:
    raise InputError('--scheduler needs Dask. In a clone, run: pip install ".[dask]"') from None


@dataclass(frozen=True)
class Cluster:
    """Dask itself runs a chunk again when its worker dies, until it has died too often."""

    client: Any

    @property
    def count(self) -> int:
        return max(1, len(self.client.nthreads()))

    def run(self, work: Work, chunks: Sequence[Chunk]) -> Iterator[list[Row] | None]:
        # Bound to its chunk, since Dask would search a list of arguments for tasks.
        futures = [self.client.submit(partial(work, chunk), pure=False) for chunk in chunks]
        ended: Any = as_completed(futures, loop=self.client.loop)
        del futures
        for future in ended:
            try:
                yield future.result()
            except KilledWorker:
                yield None


@contextmanager
def dask_cluster(address: str, prepare: Callable[[], None]) -> Generator[Cluster]:
    """Waits until the cluster has a worker."""
    if address.startswith("tls://") and not Security().get_connection_args("client")["ssl_context"]:
        raise InputError(
            f"--scheduler {address} needs certificates. Name them under distributed.comm.tls in "
            "Dask's configuration."
        )
    try:
        # A client that is given a malformed address hangs when Python exits.
        resolve_address(address)
        client: Any = Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"--scheduler {address} cannot be reached: {error}. Give a running Dask scheduler's "
            "address, such as tcp://127.0.0.1:8786."
        ) from None
    with client:
        try:
            client.submit(prepare, pure=False).result()
            yield Cluster(client)
        except (CancelledError, KilledWorker, OSError):
            raise InputError(
                f"The cluster at {address} was lost, or cancelled the study. Run batch again to "
                "go on."
            ) from None
        except ImportError as error:
            raise InputError(
                f"A worker cannot run jaxdta: {error}. Install the same version on every worker."
            ) from None
