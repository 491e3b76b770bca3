"""Finds a function's source and the names that it takes from outside, and stores both."""

import ast
import builtins
import contextlib
import functools
import inspect
import itertools
import pkgutil
import weakref
from collections.abc import Callable
from types import CodeType, FunctionType, ModuleType
from typing import Any

from ..compiler.wgsl.text import Text
from ..errors import CompileError

#: What a name that is not set stands for.
UNSET: Any = object()


class Definition:
    """The text of a `def`, at its lines in a file, and its syntax tree."""

    def __init__(self, file: str, first_line: int, source: str) -> None:
        self.recipe = file, first_line, source
        self.text = Text(file, "\n" * (first_line - 1) + source)
        self._lines = self.text.text.split("\n")
        self._starts = [0, *itertools.accumulate(len(line) + 1 for line in self._lines)]
        is_indented = source[:1].isspace()
        tree: Any = ast.parse("if 1:\n" * is_indented + source).body[0]
        self.tree: Any = tree.body[0] if is_indented else tree
        ast.increment_lineno(self.tree, first_line - 1 - is_indented)

    def offset(self, node: Any) -> int:
        before = self._lines[node.lineno - 1].encode()[: node.col_offset].decode()
        return int(self._starts[node.lineno - 1]) + len(before)


#: By the identity of the code, since code objects compare equal across files.
_definitions: dict[int, Definition] = {}


def _remember(code: CodeType, definition: Definition) -> Definition:
    weakref.finalize(code, _definitions.pop, id(code), None).atexit = False
    return _definitions.setdefault(id(code), definition)


def definition_of(function: FunctionType) -> Definition:
    code = function.__code__
    if id(code) in _definitions:
        return _definitions[id(code)]
    where = code.co_firstlineno, 1, code.co_filename
    head = f"{code.co_filename}:{code.co_firstlineno}: {function.__name__}"
    if code.co_name == "<lambda>":
        raise CompileError(f"{head} has no source of its own; write it with def", *where)
    try:
        lines, first = inspect.getsourcelines(code)
        found = Definition(code.co_filename, first, "".join(lines))
    except (OSError, SyntaxError):
        found = None
    if found is None or getattr(found.tree, "name", None) != code.co_name:
        raise CompileError(
            f"{head} has no source to compile; define it in a file or a notebook, and if its file "
            "has changed, import that again",
            *where,
        )
    return _remember(code, found)


def getter(function: FunctionType, name: str) -> Callable[[], Any]:
    """What looks up a name of the function's closure or globals. It may give UNSET."""
    free = function.__code__.co_freevars
    if name in free and function.__closure__:
        return functools.partial(_contents, function.__closure__[free.index(name)])
    return functools.partial(function.__globals__.get, name, vars(builtins).get(name, UNSET))


def _contents(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return UNSET


def is_users(value: Any) -> bool:
    """Whether it is a function whose source is to be compiled."""
    package = str(getattr(value, "__module__", "")).partition(".")[0]
    return isinstance(value, FunctionType) and package not in ("emcompute", "numpy")


def _outer_names(function: FunctionType) -> dict[str, Any]:
    code = function.__code__
    nodes = [node for line in definition_of(function).tree.body for node in ast.walk(line)]
    names = {node.id for node in nodes if isinstance(node, ast.Name)} - {*code.co_varnames}
    found = {name: getter(function, name)() for name in sorted(names)}
    return {name: value for name, value in found.items() if value is not UNSET}


def reached_from(function: FunctionType) -> list[FunctionType]:
    """It and the functions that it names, whose sources are read now, before a file can change."""
    found = [function]
    for each in found:
        with contextlib.suppress(CompileError):  # It is raised when the function is called.
            named = filter(is_users, _outer_names(each).values())
            found += [other for other in dict.fromkeys(named) if other not in found]
    return found


def stored(function: FunctionType) -> list[tuple[Any, ...]]:
    """For a pickle, as the reader may lack the files. Each function has its source, its defaults,
    its annotations, and its outer names: modules by name, functions by position, and values."""
    functions, records = reached_from(function), []
    for each in functions:
        names = _outer_names(each)
        modules = {name: x.__name__ for name, x in names.items() if isinstance(x, ModuleType)}
        helpers = {name: functions.index(x) for name, x in names.items() if is_users(x)}
        values = {name: x for name, x in names.items() if name not in modules | helpers}
        signature = each.__defaults__, each.__kwdefaults__, annotations_of(each)
        records.append((definition_of(each).recipe, signature, modules, helpers, values))
    return records


def restored(records: list[tuple[Any, ...]]) -> FunctionType:
    functions = []
    for recipe, signature, modules, _, values in records:
        definition = Definition(*recipe)
        outer = compile(ast.Module([definition.tree], []), recipe[0], "exec")
        codes = [x for x in outer.co_consts if getattr(x, "co_name", "") == definition.tree.name]
        scope = {name: pkgutil.resolve_name(x) for name, x in modules.items()}
        function = FunctionType(codes[-1], {"__name__": "__main__", **scope, **values})
        function.__defaults__, function.__kwdefaults__, function.__annotations__ = signature
        _remember(function.__code__, definition)
        functions.append(function)
    for function, (*_, helpers, _) in zip(functions, records, strict=True):
        function.__globals__.update({name: functions[at] for name, at in helpers.items()})
    return functions[0]


def annotations_of(function: FunctionType) -> dict[str, Any]:
    try:
        return inspect.get_annotations(function, eval_str=True)
    except Exception as error:  # An annotation is any expression.
        definition = definition_of(function)
        offset = definition.offset(definition.tree)
        raise definition.text.error(f"an annotation cannot be read: {error}", offset) from None


def rank_of_ids(function: FunctionType) -> int:
    """The count of axes that a kernel's source shows its threads to have."""
    ranks = [1]
    for node in ast.walk(definition_of(function).tree):
        call = getattr(node, "value", None)
        name = ast.unparse(call.func).rpartition(".")[2] if isinstance(call, ast.Call) else ""
        if name in ("thread_id", "local_id", "workgroup_id") and isinstance(node, ast.Assign):
            ranks.append(len(getattr(node.targets[0], "elts", ())))
    return max(ranks)
