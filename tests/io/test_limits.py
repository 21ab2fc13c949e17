"""A small file that would fill the memory is refused at once, and a message blames the real cause."""

import errno
import gzip
import io
import struct

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

import detmap
from detmap import InputError
from detmap.io import sources


def table(rows, **more):
    columns = dict.fromkeys(["image_id", "x", "y", "w", "h"], np.ones(rows, np.int8))
    return pa.table(columns | more)


def repeated(text, rows):
    return pa.DictionaryArray.from_arrays(np.zeros(rows, np.int8), [text])


@pytest.mark.parametrize(
    "make",
    [
        lambda: table(4_000_000),
        lambda: table(5000, label=repeated("x" * 500_000, 5000)),
        lambda: table(1, label=pa.ListArray.from_arrays([0, 5000], repeated("x" * 500_000, 5000))),
    ],
    ids=["rows", "a repeated text", "a list of texts"],
)
def test_a_parquet_file_that_unpacks_too_far(make, tmp_path):
    parquet.write_table(make(), path := tmp_path / "gt.parquet", store_schema=False)
    with pytest.raises(InputError, match=r"unpacks to .* MiB\. The limit is 100 times"):
        detmap.evaluate(path, [])


def test_a_matlab_file_that_unpacks_too_far(save):
    matlab = pytest.importorskip("scipy.io")
    matlab.savemat(zeros := io.BytesIO(), {"a": np.zeros(70 << 20, np.uint8)}, do_compression=True)
    matlab.savemat(cells := io.BytesIO(), {"a": np.full((3, 7), 1, object)})
    boastful = cells.getvalue().replace(
        struct.pack("=2i", 3, 7), struct.pack("=2i", 40_000, 40_000)
    )
    for content in zeros.getvalue(), boastful:
        with pytest.raises(InputError, match="limit for a MATLAB file: 64 MiB"):
            detmap.evaluate(save("gt.mat", content), [])


def test_a_full_temporary_folder_is_blamed(save, monkeypatch):
    class Full(io.BytesIO):
        def write(self, _):
            raise OSError(errno.ENOSPC, "No space left on device")

    packed = gzip.compress(b"[]")
    with pytest.raises(InputError, match="file is whole"):
        detmap.evaluate(save("cut.json.gz", packed[:-6]), [])
    opener = lambda path, mode: Full() if mode == "wb" else io.open(path, mode)  # noqa: E731, SIM115, UP020
    monkeypatch.setattr(sources, "open", opener, raising=False)
    with pytest.raises(InputError, match=r"temporary folder: No space left.*\n.*TMPDIR"):
        detmap.evaluate(save("gt.json.gz", packed), [])
