"""Running blocking calls side by side. The threads are daemons, so Ctrl-C never waits for a socket."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")
_AT_ONCE = 32
_NAP_SECONDS = 0.5


def start(call: Callable[[], T]) -> Future[T]:
    """Runs the call in a thread of its own."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(call())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def parallel(calls: Sequence[Callable[[], T]]) -> list[T]:
    """Runs the calls in batches, and returns their results in the same order."""
    results = []
    for first in range(0, len(calls), _AT_ONCE):
        futures = [start(call) for call in calls[first : first + _AT_ONCE]]
        results += [future.result() for future in futures]
    return results


def remaining(deadline: float) -> float:
    """The seconds left until a `time.monotonic` deadline, never below zero."""
    return max(deadline - time.monotonic(), 0)


def pause(seconds: float, unless: threading.Event) -> None:
    """Sleeps that long, or until the event is set.

    In short naps: a signal that comes just as the thread falls asleep does not wake it, and is handled only afterwards.
    """
    deadline = time.monotonic() + seconds
    while remaining(deadline) and not unless.is_set():
        unless.wait(min(remaining(deadline), _NAP_SECONDS))
