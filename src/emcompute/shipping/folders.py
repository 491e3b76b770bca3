"""Fills a folder, whole or not at all."""

import contextlib
import os
import tempfile
from collections.abc import Collection, Iterator
from pathlib import Path

from ..errors import ArgumentError, EMComputeError


@contextlib.contextmanager
def filling(folder: str | os.PathLike[str], what: str, own: Collection[str] = ()) -> Iterator[Path]:
    """Gives a folder whose contents then move to `folder`. That is new or empty, or has exactly the
    files `own`, which are replaced."""
    folder = Path(os.path.realpath(folder))  # Unresolved, `new/../mine` would seem not to exist.
    try:
        is_ours = folder.is_dir() and set(os.listdir(folder)) in (set(), set(own))
        if os.path.lexists(folder) and not is_ours:
            raise ArgumentError(f"{folder} is not an empty folder; give a new or empty one")
        made = [path for path in (folder, *folder.parents) if not path.exists()]
        try:
            folder.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=folder) as scratch:
                yield Path(scratch)
                for part in Path(scratch).iterdir():
                    part.replace(folder / part.name)
        except BaseException:
            for path in filter(Path.is_dir, made):
                with contextlib.suppress(OSError):
                    path.rmdir()
            raise
    except OSError as error:
        raise EMComputeError(f"cannot make {what} in {folder}: {error}") from None
