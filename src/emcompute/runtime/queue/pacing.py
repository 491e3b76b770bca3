"""Keeps each submit of the library's own kernels far shorter than a driver's watchdog.

Windows resets a GPU that spends 2 s on one submit, and Mali's driver after 0.5 s. Nothing tells how
fast a GPU is, so the first submits hold what a slow one can do, and those that are seen to finish
sooner raise the budget. Work is counted as `Planner.launch` says.
"""

import math

from ...core.geometry import GRID_WIDTH, grid_for
from ...webgpu.commands import Command, Dispatch, EndPass, TimedPass
from .submission import Watch

#: What a submit should take. Estimates of work can be several times off.
SUBMIT_SECONDS = 0.05
#: A fifth of a second on the slowest GPUs of each type.
FIRST_BUDGETS = {"discrete": 5e10, "integrated": 2e9, "other": 2e9, "software": math.inf}


def _part(whole: Dispatch, skipped: int, count: int) -> Dispatch:
    """Some of a launch's workgroups. Its uniform starts with the number of the first."""
    uniform, *others = whole.constants
    first = int.from_bytes(uniform[:4], "little") + skipped
    constants = (first.to_bytes(4, "little") + uniform[4:], *others)
    work = whole.work * count / whole.workgroups
    return Dispatch(whole.bound, constants, grid_for(count), whole.program, work, count)


def _cut_before(commands: list[Command], index: int) -> int:
    """Where a submit ends, if the launch at an index is to start the next."""
    return index - isinstance(commands[index - 1], TimedPass)


def leading(commands: list[Command], count: int) -> tuple[list[Command], list[Command]]:
    """About `count` of the commands, and the rest."""
    launches = (n for n in range(count, len(commands)) if type(commands[n]) is Dispatch)
    end = len(commands) if (index := next(launches, None)) is None else _cut_before(commands, index)
    return commands[:end], commands[end:]


def first_submit(
    commands: list[Command], budget: float
) -> tuple[list[Command], float, list[Command]]:
    """As many of the commands as fit a budget, their work, and the rest."""
    total = 0.0
    for index, command in enumerate(commands):
        if type(command) is not Dispatch or not command.work:
            continue
        if total + command.work <= budget or (not total and command.workgroups == 1):
            total += command.work
            continue
        if total:
            end = _cut_before(commands, index)
            return commands[:end], total, commands[end:]
        before = commands[index - 1] if index else None
        count = max(1, int(command.workgroups * budget / command.work))
        # Spare workgroups in a grid of several rows would do the next part's work.
        if count > GRID_WIDTH:
            count -= count % GRID_WIDTH
        part, after = _part(command, 0, count), commands[index + 1 :]
        own_slot = [each for each in after[:1] if isinstance(each, Watch) and each.size is None]
        head = [*commands[:index], part, *own_slot]
        rest: list[Command] = [_part(command, count, command.workgroups - count), *after]
        if isinstance(before, TimedPass):  # The last part's pass gives the end.
            head.append(EndPass())
            rest.insert(0, TimedPass(before.stamps, None, before.end))
        return head, part.work, rest
    return commands, total, []
