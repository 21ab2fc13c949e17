"""Bringing together what the processes of a torch.distributed run have seen."""

from __future__ import annotations

import copy
import pickle
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from detmap.errors import import_extra
from detmap.evaluation.evaluator import Evaluator

if TYPE_CHECKING:
    import torch
else:
    torch = import_extra("torch", "torch")


def gather(evaluator: Evaluator, group: Any = None) -> Evaluator:
    """Gather what every process has seen. Every process must call this.

    Parameters
    ----------
    evaluator
        This process's, which stays as it is.
    group
        The torch.distributed group; by default the whole world.

    Returns
    -------
    Evaluator
        A new one. Outside a distributed run, it is a copy.

    Examples
    --------
    >>> result = gather(evaluator).compute()  # doctest: +SKIP
    """
    whole = copy.copy(evaluator)
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        parts = from_every_process(evaluator._fed(), group)
        whole.reset()
        for part in parts:
            whole._absorb(part)
    return whole


def from_every_process(value: Any, group: Any) -> list[Any]:
    parts: list[Any] = [None] * torch.distributed.get_world_size(group)
    torch.distributed.all_gather_object(parts, value, group)
    return parts


def through_tensors(
    value: Any, gather_tensors: Callable[..., Any], group: Any, device: Any
) -> list[Any]:
    """The same, by a function that gathers only tensors, as torchmetrics' `dist_sync_fn` does."""
    sent = torch.frombuffer(bytearray(pickle.dumps(value)), dtype=torch.uint8)
    received = gather_tensors(sent.to(device), group=group)
    return [pickle.loads(part.cpu().numpy().tobytes()) for part in received]
