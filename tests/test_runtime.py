"""Kernels under fork, threads, a bad cache and the two checking modes; and memory at scale."""

import multiprocessing
import os
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from conftest import ROOT, WAREHOUSE, run

import detmap
from detmap.cli import progress
from detmap.support import parallel

ONE_KERNEL = """
import numpy as np
from detmap.kernels.json_text import first_too_deep
print(first_too_deep(np.frombuffer(b"[" * 99, np.uint8)))
"""


def python(code, **environment):
    return subprocess.Popen(
        [sys.executable, "-c", code],
        env=os.environ | {name: str(value) for name, value in environment.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def compiles(process):
    output, errors = process.communicate(timeout=200)
    assert (process.returncode, output) == (0, "64\n"), errors
    return errors


def test_racing_first_runs_then_a_damaged_cache(tmp_path):
    racers = [python(ONE_KERNEL, DETMAP_CACHE_DIR=tmp_path) for _ in range(2)]
    assert "compiling" in "".join(map(compiles, racers))
    assert compiles(python(ONE_KERNEL, DETMAP_CACHE_DIR=tmp_path)) == ""
    [stored] = tmp_path.glob("*/*")
    stored.write_bytes(stored.read_bytes()[:-200] + bytes(200))
    assert "compiling" in compiles(python(ONE_KERNEL, DETMAP_CACHE_DIR=tmp_path))
    assert compiles(python(ONE_KERNEL, DETMAP_CACHE_DIR=tmp_path)) == ""


def test_a_cache_that_cannot_be_written(save):
    assert "cannot write" in compiles(
        python(ONE_KERNEL, DETMAP_CACHE_DIR=save("file", "") / "cache")
    )


def test_ordinary_numba_takes_over_when_no_object_code_can_be_made(tmp_path):
    sabotage = (
        "import sys, detmap.kernels.machine as m; sys.frozen = "
        "True; m.object_code = lambda *_: None"
    )
    assert "cannot be cached" in compiles(python(sabotage + ONE_KERNEL, DETMAP_CACHE_DIR=tmp_path))


def test_after_warmup_a_run_imports_nothing_heavy():
    assert run("warmup").exit_code == 0
    code = f"""
import sys, detmap
assert "numpy" not in sys.modules
detmap.evaluate(*{list(map(str, WAREHOUSE))})
print(*{{"numba", "pydantic", "pycocotools", "pyarrow", "matplotlib"}} & set(sys.modules))
"""
    assert python(code).communicate(timeout=200) == ("\n", "")


def test_llvm_links_the_same_code_where_the_small_loader_cannot():
    code = f"""
import sys, detmap, detmap.kernels.elf
detmap.kernels.elf.link = lambda *_: None
print(detmap.evaluate(*{list(map(str, WAREHOUSE))}).stats, "llvmlite.binding" in sys.modules)
"""
    assert python(code).communicate(timeout=200)[0] == f"{warehouse_stats(1)} True\n"


def warehouse_stats(threads):
    return detmap.evaluate(*WAREHOUSE, threads=threads).stats


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_threads_and_forks_agree(monkeypatch):
    expected = warehouse_stats(1)
    monkeypatch.setattr(parallel, "ROWS_PER_TASK", 20)
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(warehouse_stats, [1, 2, 3, 8] * 3)) == [expected] * 12
    with multiprocessing.get_context("fork").Pool(2) as processes:
        assert processes.map_async(warehouse_stats, [2, 3]).get(60) == [expected] * 2


def test_progress_shows_only_on_a_long_run(monkeypatch, capsys):
    for quiet_seconds, shown in (60, False), (-1, True):
        monkeypatch.setattr(progress, "QUIET_SECONDS", quiet_seconds)
        token = parallel.progress.set(progress.Bars().update)
        parallel.run(abs, range(4), "matching")
        parallel.progress.reset(token)
        assert ("matching  25%" in capsys.readouterr().err) == shown


@pytest.mark.parametrize("mode", ["NUMBA_BOUNDSCHECK", "NUMBA_DISABLE_JIT"])
def test_kernels_in_the_checking_modes(mode):
    files = [
        f"tests/test_{name}.py"
        for name in (
            "kernels",
            "json_scan",
            "text_scan",
            "coco_parity",
            "masks",
            "geometries",
            "federated",
            "ap",
            "resampling",
        )
    ]
    command = [sys.executable, "-m", "pytest", "-q", "-x", "-p", "no:cacheprovider", *files]
    done = subprocess.run(
        command,
        cwd=ROOT,
        env=os.environ | {mode: "1", "NUMBA_OPT": "0", "PYTEST_ADDOPTS": ""},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-3000:]


def test_bounds_checks_see_a_wide_load_past_the_end():
    code = """
import numpy as np
from detmap.kernels.json_records import end_of_value
end_of_value(np.frombuffer(b'"unpadded', np.uint8), 1)
"""
    assert "IndexError" in python(code, NUMBA_DISABLE_JIT=1).communicate(timeout=200)[1]


def peak_megabytes(gt, dt, **options):
    tracemalloc.start()
    try:
        result = detmap.evaluate(gt, dt, threads=2, **options)
        return result, tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(("count", "spacing"), [(20_000, 7), (4_000, 0)])
def test_one_crowded_image_builds_no_matrix(count, spacing):
    places = np.column_stack(np.divmod(np.arange(count), 150)) * spacing
    gt = {
        "image_id": np.zeros(count),
        "category_id": np.zeros(count),
        "bbox": np.c_[places, np.full((count, 2), 9)],
    }
    result, peak = peak_megabytes(
        gt, gt | {"score": np.linspace(0, 1, count)}, max_detections=count
    )
    assert result.metrics["AP"] == pytest.approx(1)
    assert peak < 20


def test_memory_does_not_follow_images_times_classes():
    rows = np.arange(50_000)
    gt = {"image_id": rows, "category_id": rows % 1200, "bbox": np.ones((len(rows), 4))}
    result, peak = peak_megabytes(gt, gt | {"score": rows / len(rows)})
    assert result.metrics["AP"] == pytest.approx(1)
    assert peak < 200  # one int32 per image and class would be 240
