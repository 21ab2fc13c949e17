"""The machine code in a wheel is used only where it is right. .ci/package runs a real wheel."""

import os
import shutil
import subprocess
import sys

import pytest
from common import ROOT

from detmap.kernels import elf

SHIP_ONE = """
from detmap.kernels import build, json_text, shipped
name = "json_text__first_too_deep"
code = build.here(json_text.first_too_deep.function, print, portable=True)
build.write_bytes(f"detmap/kernels/compiled/{name}", shipped.sealed(name, code))
"""
RUN_IT = """
import sys, numpy as np
from detmap.kernels import json_text, native
native._build_key = lambda: sys.exit("not shipped")
print(json_text.first_too_deep(np.frombuffer(b"[" * 99, np.uint8)), "numba" in sys.modules)
"""


@pytest.mark.long
def test_it_is_passed_over_if_it_or_the_sources_or_the_processor_differ(tmp_path):
    def said(code):
        environment = os.environ | {"PYTHONPATH": str(tmp_path)}
        command = [sys.executable, "-c", code]
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        return (done.stdout + done.stderr).strip()

    shutil.copytree(ROOT / "detmap", tmp_path / "detmap")
    assert said(SHIP_ONE) == ""
    assert said(RUN_IT) == "64 False"
    if elf.APPLIES:
        old_processor = "from detmap.kernels import elf; elf.processor = lambda: 'flags : sse2'"
        assert said(old_processor + RUN_IT) == "not shipped"
    kernels = tmp_path / "detmap/kernels"
    for path in kernels / "bits.py", *kernels.glob("compiled/*"):
        whole = path.read_bytes()
        path.write_bytes(whole + b"\n")
        assert said(RUN_IT) == "not shipped"
        path.write_bytes(whole)
