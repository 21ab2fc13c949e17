"""Compile the kernels into the wheel, and tag it with its platform."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

_COMPILE = "import sys; from detmap.kernels.build import for_wheel; for_wheel(sys.argv[1])"


class CompiledKernels(BuildHookInterface):
    _folder: str | None = None

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":  # those sources change, so they are compiled on first use
            return
        self._folder = tempfile.mkdtemp(prefix="detmap-")
        command = [sys.executable, "-B", "-c", _COMPILE, self._folder]
        if subprocess.run(command, cwd=self.root, check=False).returncode:
            self.app.display_warning("The kernels did not compile, so the first run will do that.")
            return
        platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
        if platform.endswith("universal2"):  # Python may be both kinds, but the kernels are one
            platform = f"macosx_11_0_{os.uname().machine}"
        build_data["tag"] = f"py3-none-{platform}"
        build_data["pure_python"] = False
        build_data["force_include"][self._folder] = "detmap/kernels/compiled"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        if self._folder:
            shutil.rmtree(self._folder)
