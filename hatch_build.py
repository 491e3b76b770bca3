"""Puts what build_ffi.py builds into the wheel.

The C files go in as shared data, which lands in <prefix>/lib and <prefix>/include. Hatchling does
that for editable installs too; setuptools leaves it out.
"""

import sys
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

BINDING = "emcompute/webgpu/_binding.py"


class Hook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if sys.version_info[:2] < (3, 11):  # noqa: UP036 (pip builds before it checks)
            sys.exit(f"EMCompute needs Python 3.11 or later, and this is {sys.version.split()[0]}")
        sys.path.insert(0, self.root)
        import build_ffi

        self._scratch = tempfile.TemporaryDirectory()
        folder = Path(self._scratch.name)
        for path, place in build_ffi.build(folder).items():
            build_data["shared_data"][str(path)] = place
        if version == "editable":
            build_ffi.build_binding(Path(self.root, "src", BINDING))
        else:
            build_ffi.build_binding(folder / "_binding.py")
            build_data["force_include"][str(folder / "_binding.py")] = BINDING
        build_data["pure_python"] = False
        build_data["infer_tag"] = True  # Embedding has no stable ABI: one wheel a Python version.

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.cleanup()
