"""Changing a setting of the whole process, when several threads may do so at once."""

import contextlib
import threading
import warnings
from collections.abc import Callable, Iterator
from typing import Any


class SharedContext:
    """A context that the first thread to enter opens, and the last to leave closes.

    Opened by each, a thread would restore what another had set, and leave it for good.
    """

    def __init__(self, open_context: Callable[[], Any]) -> None:
        self._open, self._lock = open_context, threading.Lock()
        self._n_inside, self._stack = 0, contextlib.ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._n_inside:
                self._stack.enter_context(self._open())
            self._n_inside += 1

    def __exit__(self, *exception: Any) -> None:
        with self._lock:
            self._n_inside -= 1
            if not self._n_inside:
                self._stack.close()


_thread = threading.local()


@contextlib.contextmanager
def _sorting_warnings() -> Iterator[None]:
    show = warnings.showwarning

    def sort(message: Any, category: type[Warning], *where: Any) -> None:
        if (caught := getattr(_thread, "caught", None)) is None:
            show(message, category, *where)
        else:
            caught.append(f"{category.__name__}: {message}")

    with warnings.catch_warnings(action="always"):
        warnings.showwarning = sort  # type: ignore[assignment]
        yield


_SORTING = SharedContext(_sorting_warnings)


@contextlib.contextmanager
def caught_warnings() -> Iterator[list[str]]:
    """Collect the text of this thread's warnings, in place of showing them."""
    outer, _thread.caught = getattr(_thread, "caught", None), []
    try:
        with _SORTING:
            yield _thread.caught
    finally:
        _thread.caught = outer
