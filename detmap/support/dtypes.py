"""Names for arrays by type and shape. A kernel's signature is read from these names."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
Bools: TypeAlias = np.ndarray[Any, np.dtype[np.bool_]]
Bytes: TypeAlias = np.ndarray[Any, np.dtype[np.uint8]]
Bytes2D: TypeAlias = np.ndarray[Any, np.dtype[np.uint8]]
Floats: TypeAlias = np.ndarray[Any, np.dtype[np.float64]]
Floats2D: TypeAlias = np.ndarray[Any, np.dtype[np.float64]]
Floats3D: TypeAlias = np.ndarray[Any, np.dtype[np.float64]]
Indices: TypeAlias = np.ndarray[Any, np.dtype[np.int32]]
Indices2D: TypeAlias = np.ndarray[Any, np.dtype[np.int32]]
Ints: TypeAlias = np.ndarray[Any, np.dtype[np.int64]]
Ints2D: TypeAlias = np.ndarray[Any, np.dtype[np.int64]]
Ints3D: TypeAlias = np.ndarray[Any, np.dtype[np.int64]]
Singles3D: TypeAlias = np.ndarray[Any, np.dtype[np.float32]]
Words: TypeAlias = np.ndarray[Any, np.dtype[np.uint64]]
Words2D: TypeAlias = np.ndarray[Any, np.dtype[np.uint64]]
Word: TypeAlias = np.uint64
