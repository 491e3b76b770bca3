"""Turns the protocol buffers of the `onnx` package into graphs. Nothing in a file is run."""

import functools
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import AttributeProto, TensorProto, defs, helper, numpy_helper

from ..core.layout import DType
from ..errors import ArgumentError, EMComputeError, UnsupportedError
from .graphs import OnnxGraph, OnnxNode, TensorInfo
from .operators import OPERATORS
from .values import stays_on_host

_DTYPES = "BOOL INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32 UINT64 FLOAT16 BFLOAT16 FLOAT DOUBLE"
_CODES = {getattr(TensorProto, name) for name in (*_DTYPES.split(), "COMPLEX64", "COMPLEX128")}
#: Constants of these dtypes are stored as bytes, and may only be dequantized.
_NIBBLES: dict[int, Any] = {TensorProto.INT4: np.int8, TensorProto.UINT4: np.uint8}
#: The attributes that name a dtype.
_DTYPE_NAMES = ("to", "dtype", "output_dtype", "precision", "stash_type")
#: The operators are written for these opsets. Another will do where it left an operator the same.
FIRST_OPSET, LAST_OPSET = 7, 29
_DEEPEST = 32


def read(source: Any, upload: Callable[[Any], Any]) -> OnnxGraph:
    """The main graph of a file or of a ModelProto. `upload` takes each large constant in turn."""
    if not isinstance(source, str | os.PathLike | onnx.ModelProto):
        raise ArgumentError(f"onnx.load: give a path or a ModelProto, not {type(source).__name__}")
    path = None if isinstance(source, onnx.ModelProto) else Path(source)
    what = f"onnx.load: {path or 'the model'}"
    try:
        model = source if path is None else onnx.load(path, "protobuf", load_external_data=False)
        return _Reader(model, path, upload).main()
    except UnsupportedError as error:
        raise UnsupportedError(f"{what} {error}") from None
    except (OSError, ValueError, TypeError, KeyError, OverflowError, DecodeError) as error:
        is_ours = isinstance(error, EMComputeError | OSError)
        problem = "cannot be read" if is_ours else "is damaged, or is no ONNX model"
        raise ArgumentError(f"{what} {problem}: {error}") from None


def _opsets(imports: Iterable[Any]) -> dict[str, int]:
    return {"" if each.domain == "ai.onnx" else each.domain: each.version for each in imports}


class _Reader:
    def __init__(self, model: Any, path: Path | None, upload: Callable[[Any], Any]) -> None:
        self._model, self._path, self._upload = model, path, upload
        self._functions = {(f.domain, f.name, f.overload): f for f in model.functions}
        self._lacking: dict[str, None] = {}
        self._nibbles: set[str] = set()
        self._seen: dict[Any, bool] = {}

    def main(self) -> OnnxGraph:
        opsets = _opsets(self._model.opset_import)
        if not (opsets and self._model.graph.output):
            raise ValueError("it has no outputs, or names no operator set")
        if opsets.get("", 0) > defs.onnx_opset_version():
            raise UnsupportedError(f"has opset {opsets['']}, which needs a newer onnx package")
        # All that is unsupported is found before any weight is read.
        self._graph(self._model.graph, opsets, {}, reads_data=False)
        self._refuse_lacking()
        graph = self._graph(self._model.graph, opsets, {})
        if graph.free:
            raise ValueError(f"nothing makes its value {graph.free[0]!r}")
        return graph

    def _refuse_lacking(self) -> None:
        lacking, self._lacking = sorted(self._lacking), {}
        if lacking:
            raise UnsupportedError(f"uses what EMCompute cannot run: {', '.join(lacking)}")

    def _dtype(self, code: int) -> DType | None:
        if code in _CODES:
            return np.dtype(helper.tensor_dtype_to_np_dtype(code))
        if code:
            self._lacking[f"the dtype {TensorProto.DataType.Name(code)}"] = None
        return None

    def _info(self, value: Any) -> TensorInfo:
        kind = value.type.tensor_type
        shape = tuple(
            each.dim_value if each.HasField("dim_value") and each.dim_value >= 0 else None
            for each in kind.shape.dim
        )
        names = [each.dim_param or None for each in kind.shape.dim]
        both = tuple([name if n is None else n for n, name in zip(shape, names, strict=True)])
        return TensorInfo(self._dtype(kind.elem_type), both if kind.HasField("shape") else None)

    def _graph(
        self, graph: Any, opsets: dict[str, int], outer: Mapping[str, Any], reads_data: bool = True
    ) -> OnnxGraph:
        """`outer` has the attributes of the node whose function it is in."""
        if graph.sparse_initializer:
            self._lacking["sparse constants"] = None
        if graph is self._model.graph:
            for value in (*graph.input, *graph.output):
                if (kind := value.type.WhichOneof("value")) not in (None, "tensor_type"):
                    self._lacking[f"{value.name!r} of {kind.replace('_', ' ')}"] = None
        constants = {}
        for tensor in graph.initializer:
            self._nibbles.update([tensor.name] * (tensor.data_type in _NIBBLES))
            constants[tensor.name] = self._tensor(tensor, reads_data, _NIBBLES)
        inputs = {x.name: self._info(x) for x in graph.input if x.name not in constants}
        declared = {x.name: self._info(x) for x in graph.output}
        nodes = [self._node(node, opsets, outer, reads_data) for node in graph.node]
        return _checked(
            OnnxGraph(nodes, inputs, [x.name for x in graph.output], declared, constants)
        )

    def _tensor(self, tensor: Any, reads_data: bool, wider: Mapping[int, Any]) -> Any:
        dtype = wider.get(tensor.data_type) or self._dtype(tensor.data_type)
        if not reads_data:
            return None
        if min(tensor.dims, default=0) < 0:
            raise ValueError(f"{tensor.name!r} has the shape {tensor.dims}")
        if tensor.data_location == TensorProto.EXTERNAL:
            data = self._external({each.key: each.value for each in tensor.external_data})
            tensor = TensorProto(data_type=tensor.data_type, dims=tensor.dims, raw_data=data)
        values = numpy_helper.to_array(tensor).astype(dtype, copy=False)
        return values if stays_on_host(values) else self._upload(values)

    def _external(self, entries: dict[str, str]) -> bytes:
        if self._path is None:
            raise ArgumentError("its weights are in other files; give the model's path")
        file = (self._path.parent / entries["location"]).resolve()
        # A hub's cache keeps each file elsewhere, beside the others, and links to it.
        folders = self._path.parent.resolve(), self._path.resolve().parent
        if not any(map(file.is_relative_to, folders)):
            raise ArgumentError(f"its data {entries['location']!r} lies outside its folder")
        if not file.is_file():
            raise ArgumentError(f"its data {entries['location']!r} is missing")
        size, start = file.stat().st_size, int(entries.get("offset", 0))
        length = int(entries.get("length", size - start))
        if not 0 <= start <= start + length <= size:
            raise ArgumentError(f"it needs {start + length:,} bytes of {file}, which has {size:,}")
        with file.open("rb") as opened:
            opened.seek(start)
            return opened.read(length)

    def _node(
        self, node: Any, opsets: dict[str, int], outer: Mapping[str, Any], reads_data: bool
    ) -> OnnxNode:
        domain = "" if node.domain == "ai.onnx" else node.domain
        op, opset = f"{domain}.{node.op_type}".lstrip("."), opsets.get(domain, 0)
        given = {
            x.name: outer[x.ref_attr_name] if x.ref_attr_name else x
            for x in node.attribute
            if not x.ref_attr_name or x.ref_attr_name in outer
        }
        values = {k: self._attribute(k, x, opsets, outer, reads_data) for k, x in given.items()}
        found = OnnxNode(op, [*node.input], [*node.output], values, opset, node.name)
        while found.outputs[-1:] == [""]:
            found.outputs.pop()
        if op != "DequantizeLinear" and self._nibbles.intersection(node.input):
            self._lacking[f"{op} of 4-bit integers"] = None
        if (key := (domain, node.op_type, node.overload)) in self._functions:
            found.op = f"the function {op}"
            found.expand = functools.partial(self._body, self._functions[key], given)
            self._look_into(key, given)
        elif not (domain or _is_known_version(node.op_type, opset)):
            self._lacking[f"{op} of opset {opset}"] = None
        elif schema := schema_with_body(node.op_type, opset, domain):
            if unknown := given.keys() - schema.attributes.keys():
                self._lacking[f"{op} with {min(unknown)}"] = None
            found.expand = functools.partial(self._standard_body, schema, found, given)
        elif op not in OPERATORS:
            self._lacking[op] = None
        elif problem := OPERATORS[op].objection(found):
            self._lacking[f"{op} {problem}"] = None
        return found

    def _look_into(self, key: Any, given: Mapping[str, Any]) -> None:
        """Note what a function of the model lacks, at its first use."""
        if self._seen.get(key) is False or [*self._seen.values()].count(False) > _DEEPEST:
            raise ValueError(f"its function {key[1]!r} calls itself, or is nested too deeply")
        if key not in self._seen:
            self._seen[key] = False
            self._function(self._functions[key], given, reads_data=False)
            self._seen[key] = True

    def _attribute(
        self, name: str, x: Any, opsets: dict[str, int], outer: Mapping[str, Any], reads_data: bool
    ) -> Any:
        value = helper.get_attribute_value(x)
        if x.type == AttributeProto.TENSOR:
            return self._tensor(value, reads_data, {})
        if x.type == AttributeProto.GRAPH:
            return self._graph(value, opsets, outer, reads_data)
        if x.type == AttributeProto.STRINGS:
            return [each.decode() for each in value]
        if x.type == AttributeProto.INT and name in _DTYPE_NAMES:
            return self._dtype(value)
        return value.decode() if x.type == AttributeProto.STRING else value

    def _function(self, function: Any, given: Mapping[str, Any], reads_data: bool) -> OnnxGraph:
        outer = {**{each.name: each for each in function.attribute_proto}, **given}
        opsets = _opsets([*self._model.opset_import, *function.opset_import])
        nodes = [self._node(node, opsets, outer, reads_data) for node in function.node]
        inputs = dict.fromkeys(function.input, TensorInfo(None, None))
        return _checked(OnnxGraph(nodes, inputs, [*function.output], {}, {}))

    def _body(self, function: Any, given: Mapping[str, Any], _: Sequence[Any]) -> OnnxGraph:
        graph = self._function(function, given, True)
        self._refuse_lacking()
        return graph

    def _standard_body(
        self, schema: Any, node: OnnxNode, given: Mapping[str, Any], inputs: Sequence[Any]
    ) -> OnnxGraph:
        """The standard defines many operators by simpler ones, in a way that suits their inputs."""
        known = schema.context_dependent_function_opset_versions or schema.function_opset_versions
        version = max([each for each in known if each <= node.opset], default=min(known))
        if schema.has_context_dependent_function:
            plain = helper.make_node(schema.name, node.inputs, node.outputs, domain=schema.domain)
            for name, attribute in given.items():
                plain.attribute.append(attribute)
                plain.attribute[-1].name = name
            types = [_type_of(value).SerializeToString() for value in inputs]
            build = schema.get_context_dependent_function_with_opset_version
            text = build(version, plain.SerializeToString(), types)
        else:
            text = schema.get_function_with_opset_version(version)
        if not (function := onnx.FunctionProto.FromString(text)).node:
            raise ArgumentError("its inputs or attributes are not as the standard asks")
        pairs = zip(function.output, node.outputs, strict=False)
        function.output[:] = [own if wanted else "" for own, wanted in pairs]
        defaults = {
            k: x.default_value for k, x in schema.attributes.items() if x.default_value.type
        }
        return self._body(function, {**defaults, **given}, inputs)


def _type_of(value: Any) -> Any:
    if value is None or isinstance(value, list):
        return onnx.TypeProto()
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)


@functools.cache
def _is_known_version(name: str, opset: int) -> bool:
    if not defs.has(name, opset):  # Runtimes add some operators of their own without a domain.
        return not defs.has(name)
    first = max(opset, 9 if name == "Scan" else FIRST_OPSET)
    own, later = (defs.get_schema(name, each).since_version for each in (opset, first))
    return bool(own == later <= LAST_OPSET)


@functools.cache
def schema_with_body(name: str, opset: int, domain: str) -> Any:
    if not defs.has(name, opset, domain) or name == "SequenceMap":
        return None
    schema: Any = defs.get_schema(name, opset, domain)
    return schema if schema.has_function or schema.has_context_dependent_function else None


def _checked(graph: OnnxGraph) -> OnnxGraph:
    later = {name for node in graph.nodes for name in node.outputs}
    known = {*graph.inputs, *graph.constants}
    for node in graph.nodes:
        if early := later.intersection(node.needs) - known:
            raise ValueError(f"{node.op} uses {min(early)!r} before it is made")
        if twice := known.intersection(filter(None, node.outputs)):
            raise ValueError(f"{min(twice)!r} is made twice")
        known.update(node.outputs)
    graph.arrange()
    return graph
