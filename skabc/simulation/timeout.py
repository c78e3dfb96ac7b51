"""A limit on the time of one call of a user's function."""

import contextvars
import ctypes
import signal
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any


class _Expired(BaseException):
    """Not an Exception, which the function might catch."""


def call_within(
    seconds: float | None, function: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> Any:
    """``function(*args, **kwargs)``, or a `TimeoutError` after ``seconds``.

    The call is stopped when it next runs Python code, or waits. Compiled code is not interrupted.
    """
    if seconds is None:
        return function(*args, **kwargs)
    # Only a signal ends a wait for another program, and only the main thread gets signals.
    signals = hasattr(signal, "setitimer") and threading.current_thread() is threading.main_thread()
    try:
        return (_by_signal if signals else _by_thread)(seconds, lambda: function(*args, **kwargs))
    except _Expired:
        raise TimeoutError(f"The call took longer than timeout={seconds:g} seconds.") from None


def _by_signal(seconds: float, call: Callable[[], Any]) -> Any:
    def expire(*_: Any) -> None:
        raise _Expired

    handler = signal.signal(signal.SIGALRM, expire)
    timer = signal.setitimer(signal.ITIMER_REAL, 0)
    try:
        try:
            signal.setitimer(signal.ITIMER_REAL, seconds)
            return call()
        finally:  # Nested, since the signal may come as the call returns.
            signal.setitimer(signal.ITIMER_REAL, 0)
    finally:
        signal.signal(signal.SIGALRM, handler)
        signal.setitimer(signal.ITIMER_REAL, *timer)


def _by_thread(seconds: float, call: Callable[[], Any]) -> Any:
    outcome: Future = Future()

    def run() -> None:
        try:
            outcome.set_result(call())
        except BaseException as error:
            outcome.set_exception(error)

    thread = threading.Thread(target=contextvars.copy_context().run, args=[run], daemon=True)
    thread.start()
    thread.join(seconds)
    if outcome.done():
        return outcome.result()
    stop = ctypes.pythonapi.PyThreadState_SetAsyncExc
    stop(ctypes.c_ulong(thread.ident or 0), ctypes.py_object(_Expired))
    raise _Expired
