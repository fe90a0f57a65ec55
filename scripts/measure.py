"""Time a command and find its peak memory (Linux and macOS)."""

import json
import resource
import subprocess
import sys
import time
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple


class Usage(NamedTuple):
    """What one command took."""

    seconds: float
    cpu_seconds: float
    peak_mib: float


def measure(
    command: Sequence[str | Path],
    env: Mapping[str, str] | None = None,
    accept: Collection[int] = (0,),
) -> Usage:
    """Run `command` quietly; raise, with its output, unless its exit status is in `accept`."""
    # On Linux a child's peak starts from its parent's, so a small process starts the command.
    done = subprocess.run(
        [sys.executable, __file__, *command], env=env, capture_output=True, text=True
    )
    if done.returncode not in accept or not done.stdout:
        words = " ".join(map(str, command))
        raise RuntimeError(f"{words} exited with {done.returncode}:\n{done.stderr[-2000:]}")
    return Usage(*json.loads(done.stdout))


def main() -> int:
    start = time.perf_counter()
    status = subprocess.call(sys.argv[1:], stdout=sys.stderr)
    seconds = time.perf_counter() - start
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    per_mib = 2**20 if sys.platform == "darwin" else 2**10  # bytes on macOS, KiB on Linux
    print(json.dumps(Usage(seconds, used.ru_utime + used.ru_stime, used.ru_maxrss / per_mib)))
    return status


if __name__ == "__main__":
    sys.exit(main())
