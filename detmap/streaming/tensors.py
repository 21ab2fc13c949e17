"""Bringing a batch of tensors from their device to the host in one copy. torch is not imported."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from detmap.support.dtypes import Array


def on_host(entries: list[Mapping[str, Any]], keys: tuple[str, ...]) -> list[Mapping[str, Any]]:
    """Only the tensors under `keys` are copied, and dense masks only as the edges of their runs."""
    if "torch" not in sys.modules:
        return entries
    places = [
        (at, key) for at, entry in enumerate(entries) for key in keys if _is_remote(entry.get(key))
    ]
    if not places:
        return entries
    given = [entries[at][key].detach() for at, key in places]
    dense = [
        key == "masks" and _is_dense(tensor) for (_, key), tensor in zip(places, given, strict=True)
    ]
    parts = [
        _shrunk(tensor) if shrinks else [tensor]
        for tensor, shrinks in zip(given, dense, strict=True)
    ]
    arrays = iter(_copied([tensor for part in parts for tensor in part]))
    copies = [dict(entry) for entry in entries]
    for (at, key), tensor, shrinks in zip(places, given, dense, strict=True):
        array = next(arrays)
        copies[at][key] = _outlines(tensor.shape, array, next(arrays)) if shrinks else array
    return list(copies)


def _is_remote(value: Any) -> bool:
    return isinstance(value, sys.modules["torch"].Tensor) and value.device.type != "cpu"


def _is_dense(masks: Any) -> bool:
    has_one_channel = masks.ndim == 4 and masks.shape[1] == 1
    return bool((masks.ndim == 3 or has_one_channel) and masks.shape[-1] > 2 and masks.numel())


def _shrunk(masks: Any) -> list[Any]:
    """Where each mask turns on or off, down its columns; and the range of any probabilities."""
    torch = sys.modules["torch"]
    is_soft = masks.is_floating_point()
    on = (masks > 0.5 if is_soft else masks != 0).transpose(-1, -2).reshape(len(masks), -1)
    edges = torch.cat([on[:, :1], on[:, 1:] != on[:, :-1]], dim=1).reshape(-1).nonzero()[:, 0]
    return [edges, torch.stack(masks.aminmax()) if is_soft else edges[:0]]


def _outlines(shape: tuple[int, ...], edges: Array, bounds: Array) -> Any:
    from detmap.io.shapes.masks import check_probabilities
    from detmap.io.shapes.outlines import Outlines

    check_probabilities(bounds)
    count, height, width = shape[0], shape[-2], shape[-1]
    frame_ends = np.arange(1, count + 1) * (height * width)
    cuts = np.searchsorted(edges, frame_ends)
    lengths = np.diff(np.insert(edges, cuts, frame_ends), prepend=0)
    return Outlines.of_lengths(
        lengths.astype(np.float64), cuts + np.arange(1, count + 1), height, width
    )


def _copied(tensors: list[Any]) -> list[Array]:
    torch = sys.modules["torch"]
    if len({tensor.device for tensor in tensors}) > 1:
        tensors = [tensor.to(tensors[0].device) for tensor in tensors]
    # NumPy has no bfloat16. The widest come first, so that each starts on a multiple of its size.
    tensors = [t.float() if t.is_floating_point() and t.element_size() < 4 else t for t in tensors]
    order = sorted(range(len(tensors)), key=lambda at: -tensors[at].element_size())
    flat = [tensors[at].reshape(-1).contiguous() for at in order]
    filled = [part.view(torch.uint8) for part in flat if len(part)]
    whole = torch.cat(filled).cpu().numpy() if filled else np.empty(0, np.uint8)
    arrays, start = {}, 0
    for at, part in zip(order, flat, strict=True):
        end = start + len(part) * part.element_size()
        dtype = str(part.dtype).removeprefix("torch.")
        arrays[at] = whole[start:end].view(dtype).reshape(tuple(tensors[at].shape))
        start = end
    return [arrays[at] for at in range(len(tensors))]
