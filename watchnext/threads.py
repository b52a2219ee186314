"""Keeps a process's arithmetic on one core."""

import torch
from threadpoolctl import threadpool_limits


def use_one_thread() -> None:
    """The matrices are too small to gain from more, the roles would fight over cores, and sums keep their order."""
    torch.set_num_threads(1)
    threadpool_limits(1)
