"""Puts what build_ffi.py builds into the wheel.

The C files go in as shared data, which lands in <prefix>/lib and <prefix>/include. Hatchling does
that for editable installs too; setuptools leaves it out.
"""

import os
import sys
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

BINDING = "emcompute/webgpu/_binding.py"
REASON = "no_library.txt"


class Hook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if sys.version_info[:2] < (3, 11):  # noqa: UP036 (pip builds before it checks)
            sys.exit(f"EMCompute needs Python 3.11 or later, and this is {sys.version.split()[0]}")
        sys.path.insert(0, self.root)
        import build_ffi

        self._scratch = tempfile.TemporaryDirectory()
        folder = Path(self._scratch.name)
        self._add_library(folder, build_data)
        if version == "editable":
            build_ffi.build_binding(Path(self.root, "src", BINDING))
        else:
            build_ffi.build_binding(folder / "_binding.py")
            build_data["force_include"][str(folder / "_binding.py")] = BINDING

    def _add_library(self, folder: Path, build_data: dict[str, Any]) -> None:
        """Without it the wheel is still the whole Python package, and says why it has no more."""
        import build_ffi
        from build_tools import CannotBuild, toolchain

        try:
            tools = toolchain()
            places = build_ffi.build(folder, tools)
        except CannotBuild as reason:
            if os.environ.get("EMCOMPUTE_REQUIRE_LIBRARY") == "1":
                sys.exit(f"The C library cannot be built: {reason}")
            self.app.display_warning(f"The C library is left out: {reason}")
            (folder / REASON).write_text(str(reason), "utf-8")
            build_data["extra_metadata"][str(folder / REASON)] = REASON
            return
        build_data["shared_data"].update({str(path): place for path, place in places.items()})
        build_data["pure_python"] = False
        # Embedding has no stable ABI: one wheel a Python version.
        build_data.update({"tag": tools.tag} if tools.tag else {"infer_tag": True})

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.cleanup()
