"""Keeps each submit of the library's own kernels far shorter than a driver's watchdog.

Windows resets a GPU that spends 2 s on one submit, and Mali's driver after 0.5 s. Nothing tells how
fast a GPU is, so the first submits hold what a slow one can do, and those that are seen to finish
sooner raise the budget. Work is counted as `Planner.launch` says.
"""

import math
from typing import Any, NamedTuple

from ...core.geometry import ceildiv
from ...webgpu.commands import END_PASS, STAMP, Command
from .submission import WATCH_SLOT

#: What a submit should take. Estimates of work can be several times off.
SUBMIT_SECONDS = 0.05
#: A fifth of a second on the slowest GPUs of each type.
FIRST_BUDGETS = {"discrete": 5e10, "integrated": 2e9, "other": 2e9, "software": math.inf}

#: Every device has at least this many workgroups along a dimension.
_GRID_WIDTH = 65535


class Heavy(NamedTuple):
    """A DISPATCH that counts. Its uniform starts with the number of its first workgroup."""

    kind: int
    bound: Any
    constants: tuple[bytes, ...]
    grid: tuple[int, int, int]
    program: Any
    work: float
    workgroups: int

    def part(self, skipped: int, count: int) -> "Heavy":
        uniform = self.constants[0]
        first = int.from_bytes(uniform[:4], "little") + skipped
        constants = (first.to_bytes(4, "little") + uniform[4:], *self.constants[1:])
        work = self.work * count / self.workgroups
        return self._replace(constants=constants, grid=folded(count), work=work, workgroups=count)


def folded(workgroups: int) -> tuple[int, int, int]:
    """A grid with at least so many workgroups, numbered `y * width + x`."""
    rows = ceildiv(workgroups, _GRID_WIDTH)
    return ceildiv(workgroups, rows), rows, 1


def first_submit(
    commands: list[Command], budget: float
) -> tuple[list[Command], float, list[Command]]:
    """As many of the commands as fit a budget, their work, and the rest."""
    total = 0.0
    for index, command in enumerate(commands):
        if type(command) is not Heavy:
            continue
        if total + command.work <= budget or (not total and command.workgroups == 1):
            total += command.work
            continue
        is_timed = index > 0 and commands[index - 1][0] == STAMP
        if total:
            return commands[: index - is_timed], total, commands[index - is_timed :]
        count = max(1, int(command.workgroups * budget / command.work))
        if count > _GRID_WIDTH:  # Spare workgroups in a folded grid would do the next part's work.
            count -= count % _GRID_WIDTH
        part, after = command.part(0, count), commands[index + 1 :]
        head = [*commands[:index], part, *(each for each in after[:1] if each[0] == WATCH_SLOT)]
        rest: list[Command] = [command.part(count, command.workgroups - count), *after]
        if is_timed:  # The last part's pass gives the end.
            _, stamps, _, end = commands[index - 1]
            return [*head, (END_PASS,)], part.work, [(STAMP, stamps, None, end), *rest]
        return head, part.work, rest
    return commands, total, []
