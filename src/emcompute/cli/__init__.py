"""The `emcompute` command."""

import argparse
import os
import sys
from collections.abc import Sequence

from .. import __version__
from ..errors import EMComputeError
from . import bundle, check, config, export, info, run, selftest


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="emcompute", description="Run WGSL kernels on any GPU.")
    parser.add_argument("--version", action="version", version=f"emcompute {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in (info, config, check, run, bundle, export, selftest):
        name = module.__name__.rpartition(".")[2]
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    options, rest = parser.parse_known_args(arguments)
    # argparse does not gather positional arguments that come after an option.
    gathered = getattr(options, "values", getattr(options, "files", None))
    if rest:
        if gathered is None or any(item.startswith("-") for item in rest):
            parser.error(f"unrecognized arguments: {' '.join(rest)}")
        gathered += rest
    try:
        status: int = options.run(options)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return 130
    except (EMComputeError, MemoryError) as error:
        print(f"emcompute: {error}", file=sys.stderr)
        return 1
    except BrokenPipeError:  # As in `emcompute info | head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    return status
