"""Reads emc_kernel_options, and the source that they go with."""

import os
from typing import NamedTuple, Self

from ..compiler.wgsl.preprocessing.files import decode
from ..compiler.wgsl.source import Source, open_source
from ..webgpu.native import CData
from .pointers import items, optional_text, options, raw_text, text


class KernelOptions(NamedTuple):
    entry_point: str | None
    name: str | None
    templates: dict[str, str]
    constants: dict[str | int, object]
    checks: str | None
    defines: dict[str, str | None]
    include_dirs: list[str]

    @classmethod
    def at(cls, pointer: CData) -> Self:
        given = options(pointer, "emc_kernel_options")
        templates = items(given.templates, given.template_count, "options->templates")
        constants = items(given.constants, given.constant_count, "options->constants")
        defines = items(given.defines, given.define_count, "options->defines")
        folders = items(given.include_dirs, given.include_dir_count, "options->include_dirs")
        return cls(
            optional_text(given.entry_point, "options->entry_point"),
            optional_text(given.name, "options->name"),
            {
                text(t.name, "a template's name"): text(t.text, "a template's text")
                for t in templates
            },
            {text(each.name, "a constant's name"): each.value for each in constants},
            optional_text(given.checks, "options->checks"),
            {
                text(d.name, "a define's name"): optional_text(d.text, "a define's text")
                for d in defines
            },
            [_path(each, "a folder of options->include_dirs") for each in folders],
        )

    def source(self, pointer: CData, is_path: bool, unnamed: str | None) -> Source:
        """`pointer` is the text, or the path of its file."""
        given: str | os.PathLike[str]
        if is_path:
            from pathlib import Path  # It is slow to import, and most programs have no need of it.

            given = Path(_path(pointer, "path"))
        else:
            given = decode(raw_text(pointer, "source"), self.name or unnamed or "kernel")
        return open_source(
            given, self.name, unnamed, self.templates, self.defines, self.include_dirs
        )


def _path(pointer: CData, name: str) -> str:
    return os.fsdecode(raw_text(pointer, name))
