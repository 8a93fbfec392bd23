"""Letting a forked child compute, as a preloading server's workers and a Pool's do.

GNU OpenMP, on which PyTorch runs, remembers threads that a fork does not copy, and the child waits
for them for ever. So they are ended before a fork, and either process starts new ones when it next
needs them. Thread counts stay as they are, and so results do.
"""

import ctypes
import functools
import os

import torch

_SOFT_PAUSE = 1


def _use_one_thread() -> None:
    torch.set_num_threads(1)


@functools.cache
def prepare_for_forks() -> None:
    """Has no effect on the process until it forks."""
    if not hasattr(os, "register_at_fork"):
        return
    if pause := getattr(ctypes.CDLL(None), "omp_pause_resource_all", None):
        os.register_at_fork(before=functools.partial(pause, _SOFT_PAUSE))
    else:  # Before OpenMP 5, the child can only do without threads.
        os.register_at_fork(after_in_child=_use_one_thread)
