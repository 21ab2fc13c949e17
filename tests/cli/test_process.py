"""detmap as one part of a pipeline or a larger program: streams, exit codes and global state."""

import os
import struct
import subprocess
import sys
import zlib
from unittest import mock

import pytest
from common import WAREHOUSE, run
from PIL import Image

import detmap
from detmap.cli import main
from detmap.io import image_files

EVAL = [sys.executable, "-m", "detmap", "eval", *WAREHOUSE]
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it uses Linux's devices")


@on_linux
@pytest.mark.parametrize("mode", ["a", "w"])
def test_a_csv_on_stdout_joins_the_file_that_the_shell_opened(mode, save):
    with open(log := save("log", "earlier\n"), mode) as file:
        subprocess.run([*EVAL, "--csv", "/dev/stdout"], stdout=file, check=True)
    assert log.read_text().startswith("earlier\nid,name" if mode == "a" else "id,name")
    assert "Operating point" in log.read_text()


@on_linux
def test_a_csv_on_another_descriptor_is_appended(save):
    with open(log := save("log", "earlier\n"), "a") as file:
        assert run("eval", *WAREHOUSE, "--csv", f"/dev/fd/{file.fileno()}").exit_code == 0
    assert log.read_text().startswith("earlier\nid,name")


@on_linux
@pytest.mark.parametrize("options", [[], ["--help"], ["--csv", "/dev/stdout"]])
def test_a_closed_pipe_is_no_failed_check(options):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*EVAL, *options], stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert done.returncode == 141 and "Error" not in done.stderr


@on_linux
def test_a_full_disk_is_no_failed_check():
    with open("/dev/full", "w") as full:
        done = subprocess.run(EVAL, stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 2 and "No space left" in done.stderr
    assert "Traceback" not in done.stderr and "Exception" not in done.stderr


@pytest.mark.parametrize(("raised", "code"), [(KeyboardInterrupt, 130), (ZeroDivisionError, 3)])
def test_ctrl_c_and_a_crash_are_no_failed_check(raised, code, monkeypatch):
    monkeypatch.setattr("sys.argv", ["detmap", "eval", "gt", "dt"])
    monkeypatch.setattr("detmap.cli.gc", mock.Mock())
    monkeypatch.setattr("detmap.evaluation.evaluate.evaluate", mock.Mock(side_effect=raised))
    with pytest.raises(SystemExit) as exited:
        main()
    assert exited.value.code == code


def test_a_huge_image_is_measured_with_pillows_limit_untouched(save, monkeypatch):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = chunk(b"IHDR" + struct.pack(">IIBBBBB", 40_000, 30_000, 8, 0, 0, 0, 0))
    path = save("huge.png", b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT"))
    limits, size_of = [], image_files.size_of

    def watched(path):
        limits.append(Image.MAX_IMAGE_PIXELS)
        return size_of(path)

    monkeypatch.setattr(image_files, "size_of", watched)
    assert image_files.sizes_of([str(path)]) == [{"width": 40_000, "height": 30_000}]
    assert limits == [Image.MAX_IMAGE_PIXELS] != [None]


def test_a_missing_extra_is_an_import_error(monkeypatch):
    result = detmap.evaluate(*WAREHOUSE)
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(ImportError, match="'tables' extra") as raised:
        result.to_frame()
    assert isinstance(raised.value, detmap.DetmapError)


def test_the_errors_module_is_there_right_after_the_import():
    subprocess.run([sys.executable, "-c", "import detmap; detmap.errors.InputError"], check=True)
