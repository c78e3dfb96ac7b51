"""Setting a process up for many small batches."""

import functools
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from skabc.utils.threads import SharedContext

# Once it has freed a block this large, glibc keeps smaller ones for reuse. Otherwise it hands
# each batch's temporary arrays back to the system, which can double the time of a fit.
_KEPT_BYTES = 16 * 2**20


@functools.cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


_ONE_THREAD = SharedContext(lambda: _thread_pools().limit(limits=1, user_api="blas"))


def batch_conditions() -> Any:
    """A context in which BLAS uses one thread, and freed memory is reused."""
    np.empty(_KEPT_BYTES, np.uint8)
    return _ONE_THREAD
