"""Names for arrays by type and shape. A kernel's signature is read from these names."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import NDArray

Array: TypeAlias = "NDArray[Any]"
Bools: TypeAlias = "NDArray[np.bool_]"
Bytes: TypeAlias = "NDArray[np.uint8]"
Bytes2D: TypeAlias = "NDArray[np.uint8]"
Floats: TypeAlias = "NDArray[np.float64]"
Floats2D: TypeAlias = "NDArray[np.float64]"
Floats3D: TypeAlias = "NDArray[np.float64]"
Indices: TypeAlias = "NDArray[np.int32]"
Indices2D: TypeAlias = "NDArray[np.int32]"
Ints: TypeAlias = "NDArray[np.int64]"
Ints2D: TypeAlias = "NDArray[np.int64]"
Ints3D: TypeAlias = "NDArray[np.int64]"
Singles3D: TypeAlias = "NDArray[np.float32]"
Words: TypeAlias = "NDArray[np.uint64]"
Words2D: TypeAlias = "NDArray[np.uint64]"
Word: TypeAlias = np.uint64
