"""Random sequences of writes, views, launches, frees and replays, against NumPy."""

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import basic_indices
from hypothesis.stateful import (
    Bundle,
    RuleBasedStateMachine,
    consumes,
    rule,
    run_state_machine_as_test,
)
from support import assert_same, wgsl

import emcompute as emc

MIX = wgsl(
    "if i < arrayLength(&y) { y[i] = y[i] * 3u + x[(i + 1u) % arrayLength(&x)] + k; }",
    size=64,
    x="r array<u32>",
    y="w array<u32>",
    k="u u32",
)
SHAPES = st.sampled_from([(1,), (7,), (64,), (130,), (4, 8), (3, 5, 2), (70_000,)])
WORDS = st.integers(0, 2**32 - 1)


def mix(x, y, k):
    others = x.ravel()[(np.arange(y.size) + 1) % x.size].reshape(y.shape)
    y[...] = (y.astype(np.uint64) * 3 + others + k) % 2**32


def test_arrays_follow_the_model(device):
    kernel = emc.Kernel(MIX, device=device)

    class Machine(RuleBasedStateMachine):
        arrays = Bundle("arrays")
        recordings = Bundle("recordings")

        def __init__(self):
            super().__init__()
            self.live = []

        def track(self, array, model):
            self.live.append([array, model])
            return self.live[-1]

        @rule(target=arrays, shape=SHAPES, seed=WORDS, empty=st.booleans())
        def create(self, shape, seed, empty):
            if empty:
                return self.track(emc.empty(shape, np.uint32, device), np.zeros(shape, np.uint32))
            model = np.random.default_rng(seed).integers(0, 2**32, shape, np.uint32)
            return self.track(emc.asarray(model, device=device), model)

        @rule(target=arrays, pair=arrays, data=st.data(), transpose=st.booleans())
        def view(self, pair, data, transpose):
            array, model = (side.T if transpose else side for side in pair)
            key = data.draw(basic_indices(model.shape, min_dims=1, max_dims=4, allow_newaxis=True))
            return self.track(array[key], model[key])

        @rule(pair=arrays, seed=WORDS)
        def write(self, pair, seed):
            values = np.random.default_rng(seed).integers(0, 2**32, pair[1].shape, np.uint32)
            pair[0].write(values)
            pair[1][...] = values
            values[...] = 0  # The write has its own copy.

        @rule(pair=arrays, value=st.one_of(st.just(0), WORDS))
        def fill(self, pair, value):
            pair[0][...] = pair[1][...] = value

        @rule(pair=arrays)
        def reverse(self, pair):
            for side in pair:
                side[...] = side[::-1]

        @rule(x=arrays, y=arrays, k=WORDS)
        def launch(self, x, y, k):
            if x[1].size and y[1].size:
                kernel.run(y[1].size, x[0], y[0], k)
                mix(x[1], y[1], k)

        @rule(target=recordings, x=arrays, y=arrays, k=WORDS)
        def record(self, x, y, k):
            usable = x[1].size and y[1].size
            with emc.record() as steps:
                if usable:
                    kernel.run(y[1].size, x[0].copy(), y[0], k)
                    x[0][:1] = k
            return steps, (x[1], y[1], k) if usable else None

        @rule(recording=recordings, times=st.integers(0, 3))
        def replay(self, recording, times):
            steps, operands = recording
            if operands:
                steps.replay(times)
                for _ in range(times):
                    mix(*operands)
                    operands[0][:1] = operands[2]

        @rule(pair=consumes(arrays))
        def free(self, pair):
            self.live = [other for other in self.live if other is not pair]
            pair[0] = None

        @rule(pair=arrays, trim=st.booleans())
        def read(self, pair, trim):
            if trim:
                device.trim()
            assert_same(*pair)

        def teardown(self):
            for pair in self.live:
                assert_same(*pair)

    run_state_machine_as_test(Machine, settings=settings(max_examples=60, stateful_step_count=40))
