"""Sums of products over named axes, as in Einstein's notation, made of matrix products."""

import functools
import itertools
import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeVar

from ...core.geometry import check_rank
from ...core.layout import Strided
from ...core.promotion import check_numeric, promote
from ...errors import ArgumentError
from ...graph import views
from ...graph.nodes import Node, cast
from ..index.indexing import reshape
from ..reduce import reductions
from ..reduce.reductions import Axes
from . import products

S = TypeVar("S", bound=Strided)

#: The labels of the axes that `...` stands for, from the last one back.
_BROADCAST = "0123456789"
_TERM = re.compile(r"([a-zA-Z]*)(\.\.\.)?([a-zA-Z]*)")


class _Factor(NamedTuple):
    node: Node
    #: One label for each axis, all different.
    labels: str

    def arranged(self, *groups: Sequence[str]) -> Node:
        """The node, permuted and reshaped to have one axis for each group of labels."""
        order = [self.labels.index(label) for group in groups for label in group]
        lengths = dict(zip(self.labels, self.node.shape, strict=True))
        shape = tuple([math.prod([lengths[label] for label in group]) for group in groups])
        node = self.node
        if order != sorted(order):
            node = views.view(node, lambda x: x.permute(order))
        return node if shape == node.shape else reshape(shape, True, node)

    def summed(self, name: str, needed: str) -> "_Factor":
        axes = tuple([axis for axis, label in enumerate(self.labels) if label not in needed])
        if not axes:
            return self
        over = Axes(name, self.node.shape, axes, False)
        node = reductions.total(self.node, over, self.node.dtype)
        return _Factor(node, "".join([label for label in self.labels if label in needed]))


def einsum(subscripts: str, *operands: Node) -> Node:
    return contract("einsum", *_parsed(subscripts, operands), operands)


def rearranged(subscripts: str, x: S) -> S | None:
    """The view that the subscripts make of one array, or None if they sum over an axis."""
    (term,), wanted = _parsed(subscripts, [x])
    is_square = all(x.shape[term.index(label)] == n for label, n in zip(term, x.shape, strict=True))
    keeps_labels = wanted and set(wanted) == set(term)
    return _with_labels(x, term, wanted) if is_square and keeps_labels else None


def _with_labels(x: S, term: str, labels: str) -> S:
    """A view with one axis for each label: the diagonal of the axes that have it in the term."""
    pairs = list(zip(term, x.strides, strict=True))
    strides = [sum([stride for own, stride in pairs if own == label]) for label in labels]
    return x.derive(tuple([x.shape[term.index(label)] for label in labels]), tuple(strides))


def _parsed(subscripts: str, operands: Sequence[Node | Strided]) -> tuple[list[str], str]:
    """The labels of each operand's axes, and of the result's."""
    given, arrow, wanted = subscripts.replace(" ", "").partition("->")
    if len(terms := given.split(",")) != len(operands):
        raise ArgumentError(
            f"einsum: {subscripts!r} has {len(terms)} terms, for {len(operands)} arrays"
        )
    terms = [_spelled_out(term, len(x.shape)) for term, x in zip(terms, operands, strict=True)]
    counts = Counter("".join(terms))
    batch = "".join([label for label in _BROADCAST[::-1] if label in counts])
    if not arrow:
        unique = [label for label, count in counts.items() if count == 1 and label not in batch]
        wanted = "..." + "".join(sorted(unique))
    is_valid = _TERM.fullmatch(wanted) and ("..." in wanted or not batch)
    wanted = wanted.replace("...", batch)
    if not is_valid or len(set(wanted)) < len(wanted) or not set(wanted) <= set(counts):
        raise ArgumentError(f"einsum: the result of {subscripts!r} does not suit its terms")
    return terms, wanted


def _spelled_out(term: str, rank: int) -> str:
    match = _TERM.fullmatch(term)
    spare = rank - len(term.replace("...", ""))
    if not match or spare < 0 or (spare and not match[2]):
        raise ArgumentError(
            f"einsum: the term {term!r} does not suit an array of {rank} dimensions"
        )
    return match[1] + _BROADCAST[:spare][::-1] + match[3]


def contract(name: str, terms: Sequence[str], wanted: str, operands: Sequence[Node]) -> Node:
    """Each term has a label for each axis of its operand. A length of 1 broadcasts."""
    check_numeric(name, *(x.dtype for x in operands))
    dtype = promote(*(x.dtype for x in operands))
    lengths: dict[str, int] = {}
    for term, x in zip(terms, operands, strict=True):
        for label, length in zip(term, x.shape, strict=True):
            is_diagonal = x.shape[term.index(label)] == length
            if not is_diagonal or (length != 1 and lengths.get(label, 1) not in (1, length)):
                raise ArgumentError(
                    f"{name}: shapes {' and '.join(str(x.shape) for x in operands)} do not match"
                )
            lengths[label] = lengths.get(label, 1) if length == 1 else length
    check_rank(shape := tuple([lengths[label] for label in wanted]))
    factors = [_factor(cast(x, dtype), term) for term, x in zip(terms, operands, strict=True)]

    def needed(*places: int) -> str:
        return wanted + "".join([x.labels for n, x in enumerate(factors) if n not in places])

    def cost(pair: tuple[int, int]) -> int:
        own = {label for n in pair for label in factors[n].labels}
        return math.prod([lengths[label] for label in own if label in needed(*pair)])

    factors = [factor.summed(name, needed(n)) for n, factor in enumerate(factors)]
    while len(factors) > 1:
        first, second = min(itertools.combinations(range(len(factors)), 2), key=cost)
        kept = needed(first, second)
        factors[first] = _product(name, factors[first], factors[second], kept, lengths)
        del factors[second]
    (last,) = factors
    return views.with_unit_axes(last.arranged(*[c for c in wanted if c in last.labels]), shape)


def _factor(x: Node, term: str) -> _Factor:
    """Drop the axes of length 1, and take the diagonal of those that share a label."""
    long_axes = [label for label, length in zip(term, x.shape, strict=True) if length != 1]
    labels = "".join(dict.fromkeys(long_axes))
    change = functools.partial(_with_labels, term=term, labels=labels)
    return _Factor(x if labels == term else views.view(x, change), labels)


def _product(name: str, a: _Factor, b: _Factor, needed: str, lengths: Mapping[str, int]) -> _Factor:
    shared = [label for label in a.labels if label in b.labels]
    batch, inner = [c for c in shared if c in needed], [c for c in shared if c not in needed]
    rows, columns = ([label for label in x.labels if label not in shared] for x in (a, b))
    left, right = a.arranged(batch, rows, inner), b.arranged(batch, inner, columns)
    node = cast(*products.sums(name, left, right))
    labels = "".join([*batch, *rows, *columns])
    return _Factor(reshape(tuple([lengths[label] for label in labels]), True, node), labels)
