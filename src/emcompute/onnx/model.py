"""A loaded model: it checks its inputs, and replays the work for shapes that repeat."""

import threading
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ..arrays.array import Array
from ..arrays.conversion import host_array, is_python_data
from ..arrays.fusion import eval
from ..core.caches import Cache
from ..errors import ArgumentError, UnsupportedError
from ..runtime.capture import current, refuse_in_recording, tapes
from ..runtime.device import Device, device_of, engine_of
from ..runtime.recording import Recording, record
from .graphs import OnnxGraph, TensorInfo
from .running import Runner
from .simplifying import simplify
from .values import emc

#: Each replay holds its activations, so few are kept.
_REPLAYS, _SHAPES = 4, 64


class _Replay(NamedTuple):
    inputs: list[Array]
    recording: Recording
    outputs: list[Array]


class Model:
    """What `load` gives. Call it with its inputs by name, for a dict of its outputs as Arrays."""

    def __init__(self, graph: OnnxGraph, runner: Runner) -> None:
        self._graph, self._runner = graph, runner
        #: For the shapes of the latest runs: how many runs have had them without a wait.
        self._counts: Cache[Any, int] = Cache(_SHAPES)
        self._replays: Cache[Any, _Replay] = Cache(_REPLAYS)
        self._lock = threading.Lock()

    @property
    def inputs(self) -> dict[str, TensorInfo]:
        return dict(self._graph.inputs)

    @property
    def outputs(self) -> dict[str, TensorInfo]:
        return dict(self._graph.declared)

    def __repr__(self) -> str:
        return f"<Model from {', '.join(self.inputs)} to {', '.join(self.outputs)}>"

    def __call__(self, inputs: Mapping[str, Any] = {}, /, **named: Any) -> dict[str, Array]:
        """Queue a run. An input is an Array, host data of the model's dtype, or nested lists."""
        if not isinstance(inputs, Mapping):
            raise ArgumentError(f"give the model its inputs by name: {', '.join(self.inputs)}")
        values = self._checked({**inputs, **named})
        # A caller that finds the replays in use, in a thread or a signal handler, goes without.
        if current.recorder is None and not tapes and not self._lock.locked():
            with self._lock:
                found = self._run_or_replay(values)
        else:
            found = self._copies(self._run(values))
        return dict(zip(self._graph.outputs, found, strict=True))

    def _checked(self, given: dict[str, Any]) -> list[Any]:
        wanted = self._graph.inputs
        if given.keys() != wanted.keys():
            raise ArgumentError(f"the model takes the inputs {[*wanted]}, and not {[*given]}")
        return [_checked_input(name, given[name], info) for name, info in wanted.items()]

    def _run(self, values: list[Any]) -> list[Array]:
        runner = self._runner
        arrays = [emc.asarray(value, device=runner.device) for value in values]
        with np.errstate(all="ignore"):
            return [*map(runner.on_device, runner.graph(self._graph, {}, *arrays))]

    def _copies(self, outputs: list[Array]) -> list[Array]:
        """An output may be a view of a weight, of an input or of a replay's memory."""
        copies = [each.copy("C") for each in outputs]
        outputs.clear()
        eval(*copies)
        return copies

    def _run_or_replay(self, values: list[Any]) -> list[Array]:
        key = tuple([(value.dtype, value.shape) for value in values])
        if (replay := self._replays.pop(key, None)) is None:
            # A recording costs more than a run, and one that displaces another must earn it.
            count, waits = self._counts.pop(key, 0), self._runner.waits
            if count < (1 if len(self._replays) < _REPLAYS else _REPLAYS):
                found = self._copies(self._run(values))
                self._counts.keep(key, count + (self._runner.waits == waits))
                return found
            inputs = [emc.empty(x.shape, x.dtype, self._runner.device) for x in values]
            with record() as recording:
                outputs = self._run(inputs)
            replay = _Replay(inputs, recording, outputs)
        self._replays.keep(key, replay)
        for own, value in zip(replay.inputs, values, strict=True):
            if type(value) is np.ndarray:
                own.write(value)
            else:
                own[...] = emc.asarray(value, device=self._runner.device)
        replay.recording.replay()
        return self._copies(replay.outputs[:])


def _checked_input(name: str, value: Any, wanted: TensorInfo) -> Any:
    if not isinstance(value, Array):
        value = host_array(value, wanted.dtype if is_python_data(value) else None)
    if wanted.dtype is not None and value.dtype != wanted.dtype:
        raise ArgumentError(f"the input {name!r} is {value.dtype}; the model takes {wanted.dtype}")
    if (shape := wanted.shape) is not None:
        pairs = zip(shape, value.shape, strict=False)
        if len(shape) != value.ndim or any(type(n) is int and n != own for n, own in pairs):
            raise ArgumentError(
                f"the input {name!r} has shape {value.shape}; the model takes {shape}"
            )
    return value


def load(path_or_model: Any, device: Device | None = None) -> Model:
    """Read an ONNX file or an `onnx.ModelProto`, and put its weights on a device.

    Raises:
        UnsupportedError: It names every operator and dtype that cannot be run.
        ArgumentError: The file is damaged, or its external data is not in its folder.
    """
    refuse_in_recording("onnx.load")
    try:
        from .reading import read
    except ImportError as error:
        advice = 'install "emcompute[onnx]", and make any bundle with --onnx'
        raise UnsupportedError(f"onnx.load needs the onnx package ({error}); {advice}") from None
    runner = Runner(device_of(engine_of(device)))
    graph = read(path_or_model, runner.on_device)
    with np.errstate(all="ignore"):
        simplify(graph, runner)
    return Model(graph, runner)
