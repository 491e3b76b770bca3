"""Reads emc_kernel_options, and the source that the options apply to."""

import os

from ..compiler.wgsl.preprocessing.files import decode
from ..compiler.wgsl.source import Source, open_source
from ..webgpu.native import CData
from .pointers import items, optional_text, options, path, raw_text, text


class KernelOptions:
    def __init__(self, pointer: CData) -> None:
        given = options(pointer, "emc_kernel_options")
        templates = items(given.templates, given.template_count, "options->templates")
        constants = items(given.constants, given.constant_count, "options->constants")
        defines = items(given.defines, given.define_count, "options->defines")
        folders = items(given.include_dirs, given.include_dir_count, "options->include_dirs")
        self.entry_point = optional_text(given.entry_point, "options->entry_point")
        self.name = optional_text(given.name, "options->name")
        self.templates = {
            text(t.name, "a template's name"): text(t.text, "a template's text") for t in templates
        }
        self.constants: dict[str | int, object] = {
            text(each.name, "a constant's name"): each.value for each in constants
        }
        self.checks = optional_text(given.checks, "options->checks")
        self.defines = {
            text(d.name, "a define's name"): optional_text(d.text, "a define's text")
            for d in defines
        }
        self.include_dirs = [path(each, "a folder of options->include_dirs") for each in folders]

    def source(self, pointer: CData, is_path: bool, unnamed: str | None) -> Source:
        """`pointer` is the text, or the path of its file."""
        given: str | os.PathLike[str]
        if is_path:
            from pathlib import Path  # It is slow to import, and most programs have no need of it.

            given = Path(path(pointer, "path"))
        else:
            given = decode(raw_text(pointer, "source"), self.name or unnamed or "kernel")
        return open_source(
            given, self.name, unnamed, self.templates, self.defines, self.include_dirs
        )
