"""Generated programs give what their model gives, however they are rewritten."""

import random

import numpy as np
import pytest
from compiler.wgsl.programs import INPUTS, OUTPUTS, Program, TooLong
from support import STRESS

import emcompute as emc

PROGRAMS = 24


@pytest.fixture(params=range(STRESS))
def first(request):
    """The first seed of a part. `make stress` has many parts, for several workers to share."""
    return request.param * 10_000


def cases(first, count):
    """Programs that end soon, each with its inputs and its threads' final states."""
    seed = first
    while count:
        program, rng = Program(seed := seed + 1), random.Random(seed)
        inputs = [
            rng.choice([*range(1, 9), *range(9), 37, 2**31, 2**32 - 1, 2**32 - 3])
            for _ in range(INPUTS)
        ]
        try:
            threads = [program.model(number, inputs) for number in range(2 * program.size)]
        except TooLong:
            continue
        count -= 1
        yield f"// seed {seed}\n{program.text}", np.uint32(inputs), threads


def assert_agrees(device, text, inputs, threads, **options):
    y = np.zeros((len(threads), OUTPUTS), np.uint32)
    emc.Kernel(text, device=device, **options).run(len(threads), inputs, y)
    assert y.tolist() == [thread.memory["y"][0] for thread in threads], text


def test_programs_agree_with_their_model(device, first):
    for case in cases(first, PROGRAMS):
        assert_agrees(device, *case)


@pytest.mark.slow
@pytest.mark.usefixtures("tuned")
def test_programs_agree_with_their_loops_unrolled(vulkan, first):
    for case in cases(first + 1_000_000, PROGRAMS):
        assert_agrees(vulkan, *case)


@pytest.mark.usefixtures("untrusted")
def test_programs_agree_under_the_compilers_own_checks(vulkan, first):
    for case in cases(first + 2_000_000, PROGRAMS // 4):
        assert_agrees(vulkan, *case)


@pytest.mark.slow
@pytest.mark.wgpu
@pytest.mark.usefixtures("as_for_metal")
def test_programs_agree_as_rewritten_for_metal(vulkan, first):
    for case in cases(first + 4_000_000, PROGRAMS // 2):
        assert_agrees(vulkan, *case)


@pytest.mark.slow
def test_debugging_finds_the_indices_that_the_model_finds(device, first):
    found = 0
    for text, inputs, threads in cases(first + 3_000_000, PROGRAMS // 2):
        faulty = next((thread for thread in threads if thread.faults), None)
        if faulty is None:
            assert_agrees(device, text, inputs, threads, checks="debug")
            continue
        with pytest.raises(emc.BoundsError) as caught:
            assert_agrees(device, text, inputs, threads, checks="debug")
        assert caught.value.thread == (faulty.number, 0, 0), text
        assert (caught.value.index, caught.value.length) in faulty.faults, text
        found += 1
    assert found
