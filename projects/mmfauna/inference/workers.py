"""Processes that each run a copy of an estimator on one core."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

from mmfauna.inference.estimate import Estimator
from mmfauna_data.cores import opencv_within_cores
from mmfauna_data.errors import UserError
from mmfauna_data.progress import Advance

T = TypeVar("T")
#: Work for a process, which calls `Advance` with the frames that it has done. It must pickle.
Task = Callable[[Estimator, Advance], T]

_POLL_SECONDS = 0.2
#: ProcessPoolExecutor's own limit there.
_MOST_ON_WINDOWS = 61
#: In a worker: the function that gives its estimator, and the count of frames that all have done.
_worker: dict[str, Any] = {}


def in_processes(
    tasks: Iterable[Task[T]], reopen: Callable[[], Estimator], count: int, advance: Advance
) -> Generator[T, None, None]:
    """Yield the result of each task in order, from `count` processes that end with this one.

    They are spawned on every system, since a fork would copy the locks of the libraries' threads.
    """
    context = multiprocessing.get_context("spawn")
    frames, shown = context.Value("q", 0), 0
    listener, lifeline = context.Pipe(duplex=False)
    if os.name == "nt":
        count = min(count, _MOST_ON_WINDOWS)
    pool = ProcessPoolExecutor(count, context, _start, (reopen, frames, listener))
    try:
        waiting = [pool.submit(_run, task) for task in tasks]
        while waiting:
            is_done = wait(waiting[:1], _POLL_SECONDS).done
            done = frames.get_obj().value
            advance(done - shown)
            shown = done
            if is_done:
                yield waiting.pop(0).result()
        pool.shutdown()
    except BrokenProcessPool:
        raise UserError(
            "A worker process died, perhaps for lack of memory. The finished frames are kept: "
            "run the command again with fewer --workers."
        ) from None
    finally:
        lifeline.close()
        pool.shutdown()


def _start(reopen: Callable[[], Estimator], frames: Any, listener: Any) -> None:
    def exit_with_parent() -> None:
        with suppress(EOFError, OSError):
            listener.recv()  # Nothing is ever sent. This returns when the parent's end closes.
        os._exit(1)

    threading.Thread(target=exit_with_parent, daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to handle.
    os.environ["OMP_NUM_THREADS"] = "1"
    _worker.update(estimator=cache(reopen), frames=frames)


def _run(task: Task[T]) -> T:
    def advance(count: int) -> None:
        with _worker["frames"].get_lock():
            _worker["frames"].value += count

    with opencv_within_cores(), threadpool_limits(1):
        return task(_worker["estimator"](), advance)
