"""Kernels under fork, threads, a bad cache and the two checking modes; and memory at scale."""

import multiprocessing
import os
import subprocess
import sys
import time
import tracemalloc
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
from common import ROOT, WAREHOUSE, run

import detmap
from detmap.cli import progress
from detmap.kernels import elf
from detmap.support import cores, parallel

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


@pytest.mark.long
def test_racing_first_runs_then_a_damaged_cache(tmp_path):
    racers = [python(ONE_KERNEL, DETMAP_CACHE_DIR=tmp_path) for _ in range(2)]
    assert "compiling" in "".join(map(compiles, racers))
    assert compiles(python(ONE_KERNEL, DETMAP_CACHE_DIR=tmp_path)) == ""
    [stored] = tmp_path.glob("*/*")
    stored.write_bytes(stored.read_bytes()[:-200] + bytes(200))
    assert "compiling" in compiles(python(ONE_KERNEL, DETMAP_CACHE_DIR=tmp_path))
    assert compiles(python(ONE_KERNEL, DETMAP_CACHE_DIR=tmp_path)) == ""


@pytest.mark.long
def test_a_cache_that_cannot_be_written(save):
    assert "cannot write" in compiles(
        python(ONE_KERNEL, DETMAP_CACHE_DIR=save("file", "") / "cache")
    )


BROKEN_INTERNALS = "import sys; sys.modules['detmap.kernels.compiler'] = None\n"


@pytest.mark.long
def test_plain_njit_takes_over_when_numbas_internals_change(tmp_path):
    code = BROKEN_INTERNALS + "sys.frozen = True" + ONE_KERNEL
    said = compiles(python(code, DETMAP_CACHE_DIR=tmp_path))
    assert "cannot be cached" in said and "detmap.kernels.compiler" in said


@pytest.mark.long
def test_the_own_loader_is_used_unless_it_is_switched_off():
    assert run("warmup").exit_code == 0
    code = f"""{BROKEN_INTERNALS}{ONE_KERNEL}
from detmap.kernels import elf
print("numba" in sys.modules, len(elf._mapped) if elf.APPLIES else None, file=sys.stderr)
"""
    linked = (1, 0) if elf.APPLIES else (None, None)
    assert compiles(python(code)) == f"False {linked[0]}\n"
    assert compiles(python(code, DETMAP_PLAIN_NUMBA=1)) == f"True {linked[1]}\n"


@pytest.mark.long
def test_a_workers_error_is_shown(save, tmp_path):
    save("broken/numba/__init__.py", "raise RuntimeError('no Numba for workers')")
    code = f"import numba, sys; sys.path.insert(0, {str(tmp_path / 'broken')!r})" + ONE_KERNEL
    assert "no Numba for workers" in compiles(python(code, DETMAP_CACHE_DIR=tmp_path / "cache"))


def test_the_cache_key_follows_zipped_sources_and_numbas_version(save, tmp_path):
    def key(comment="", *paths):
        with zipfile.ZipFile(tmp_path / "detmap.zip", "w") as archive:
            for path in (ROOT / "detmap").rglob("*.py"):
                extra = comment if path.name == "bits.py" else ""
                archive.writestr(str(path.relative_to(ROOT)), path.read_text() + extra)
        code = f"""
import sys; sys.path[:0] = {list(map(str, [tmp_path / "detmap.zip", *paths]))}
from detmap.kernels import native
assert ".zip" in native.__file__
print(native._build_key())
"""
        return python(code).communicate(timeout=200)[0].strip()

    save("other/numba/__init__.py", "")
    save("other/numba/_version.py", "version = '99'")
    keys = [key(), key("# changed"), key("", tmp_path / "other")]
    assert key() == keys[0] and len(set(keys)) == 3 and set(map(len, keys)) == {16}


@pytest.mark.skipif(sys.platform != "linux", reason="the policy is Linux's")
def test_plain_python_takes_over_where_memory_may_not_be_executed():
    pr_set_mdwe, refuse_exec_gain = 65, 1
    code = f"""
import ctypes
if ctypes.CDLL(None).prctl({pr_set_mdwe}, *map(ctypes.c_ulong, ({refuse_exec_gain}, 0, 0, 0))):
    from detmap.kernels import elf  # Linux before 6.3 has no such switch
    elf.make_executable = lambda memory: False
"""
    assert "plain Python" in compiles(python(code + ONE_KERNEL))


def test_no_worker_outlives_a_terminated_run(tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    code = f"import detmap; detmap.evaluate(*{list(map(str, WAREHOUSE))})"
    process = python(code, DETMAP_CACHE_DIR=tmp_path / "cache", TMPDIR=scratch)
    while not list(scratch.glob("*/*")):  # a worker has claimed a module
        assert process.poll() is None
        time.sleep(0.02)
    workers = psutil.Process(process.pid).children()
    process.terminate()
    process.communicate(timeout=60)
    deadline = time.monotonic() + 60
    while any(map(is_working, workers)) and time.monotonic() < deadline:
        time.sleep(0.02)
    assert workers and not any(map(is_working, workers))
    assert not list(scratch.glob("*/*.o"))  # they stopped, and did not just finish


def is_working(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize(
    ("group", "files", "expected"),
    [
        ("0::/pod/box", {"pod/cpu.max": "150000 100000", "pod/box/cpu.max": "max 100000"}, [2]),
        ("0::/", {"cpu.max": "50000 100000"}, [1]),
        (
            "4:cpu,cpuacct:/gone",
            {"cpu,cpuacct/cpu.cfs_quota_us": "300", "cpu,cpuacct/cpu.cfs_period_us": "100"},
            [3],
        ),
        ("4:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, []),
    ],
)
def test_threads_follow_a_containers_quota(group, files, expected, save, tmp_path, monkeypatch):
    save("proc/self/cgroup", group + "\n")
    for name, text in files.items():
        save(f"sys/fs/cgroup/{name}", text + "\n")
    assert cores._quotas(str(tmp_path)) == expected
    monkeypatch.setattr(cores, "_quotas", lambda: [1])
    assert parallel.thread_count() == 1


@pytest.mark.parametrize("ahead", [2, 5, None])
def test_outcomes_and_errors_come_in_order_and_the_work_ends_with_them(ahead):
    begun, ended, taken = [], [], []

    def work(task):
        begun.append(task)
        time.sleep(task % 3 / 1000)
        ended.append(task)
        return 1 // (task - 20) and task

    with parallel.using_threads(4), pytest.raises(ZeroDivisionError):
        taken.extend(parallel.stream(work, range(60), "", ahead=ahead))
    assert taken == [*range(20)] and sorted(begun) == sorted(ended)
    assert len(begun) <= 21 + (ahead or 60)


def test_after_warmup_a_run_imports_nothing_heavy():
    assert (outcome := run("warmup")).exit_code == 0 and "failed" not in outcome.stderr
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


@pytest.mark.long
@pytest.mark.parametrize("mode", ["NUMBA_BOUNDSCHECK", "NUMBA_DISABLE_JIT"])
def test_kernels_in_the_checking_modes(mode):
    files = [
        "tests/kernels/test_kernels.py",
        "tests/io/test_json_scan.py",
        "tests/io/test_text_scan.py",
        "tests/scoring/test_coco_parity.py",
        "tests/geometry/test_masks.py",
        "tests/geometry/test_reduced_masks.py",
        "tests/geometry/test_boundaries.py",
        "tests/geometry/test_keypoints_and_rotated.py",
        "tests/protocols/test_federated.py",
        "tests/ap/test_per_class.py",
        "tests/uncertainty/test_bootstrap.py",
    ]
    command = [sys.executable, "-m", "pytest", "--long", "-qx", "-p", "no:cacheprovider", *files]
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
