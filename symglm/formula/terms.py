"""A formula as it was typed: a tree of operations on which no algebra has been done."""

import threading
from collections.abc import Iterator, Mapping
from fractions import Fraction
from hashlib import blake2b
from typing import Any, Self
from weakref import WeakValueDictionary

_KNOWN: WeakValueDictionary[tuple[Any, ...], Any] = WeakValueDictionary()
_LOCK = threading.RLock()


def _label(data: Any) -> str:
    if isinstance(data, tuple):
        return ",".join(map(_label, data))
    return f"{data.numerator:x}/{data.denominator:x}" if isinstance(data, Fraction | int) else str(data)


class Tree:
    """An operation on `args`, with `data` that is no formula. Equal trees are one object.

    `key` orders trees in the same way in every process, so that results do not vary in their last bits. Python's
    `hash` would not do: it is the same for −1 and −2.
    """

    __slots__ = ("__weakref__", "args", "data", "free_symbols", "key", "op")
    op: str
    args: tuple[Any, ...]
    data: Any
    free_symbols: frozenset[str]
    key: bytes

    def __new__(cls, op: str, args: tuple[Any, ...] = (), data: Any = ()) -> Self:
        is_plain = isinstance(data, tuple | Fraction | str)
        identity = cls, op, args, data if is_plain else id(data)
        with _LOCK:
            if (tree := _KNOWN.get(identity)) is None:
                tree = super().__new__(cls)
                tree.op, tree.args, tree.data = op, args, data
                # The variable of a root is its own.
                inner = [] if op == "root" else [argument.free_symbols for argument in args]
                tree.free_symbols = frozenset([data] if op == "name" else []).union(*inner)
                keys = (argument.key for argument in args)
                tree.key = blake2b(b"".join([f"{op} {_label(data)} ".encode(), *keys]), digest_size=16).digest()
                _KNOWN[identity] = tree
        return tree

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.op, self.args, self.data)

    def has(self, *names: str) -> bool:
        return not self.free_symbols.isdisjoint(names)

    def parts(self, seen: set[Any] | None = None) -> Iterator[Self]:
        """Every part once, after the parts of its arguments."""
        seen = set() if seen is None else seen
        if self not in seen:
            seen.add(self)
            for argument in self.args if self.op != "root" else ():
                yield from argument.parts(seen)
            yield self


class Term(Tree):
    """`symglm.formula.meaning` defines every operation. An argument may also be a node of a tape."""

    __slots__ = ()

    def _chained(self, op: str, other: Any) -> "Term":
        # a + b + c + … is flat, since to its author it is no nesting.
        return Term(op, (*(self.args if self.op == op else [self]), term(other)))

    def __add__(self, other: Any) -> "Term":
        return self._chained("add", other)

    def __mul__(self, other: Any) -> "Term":
        return self._chained("mul", other)

    def __neg__(self) -> "Term":
        return call("neg", self)

    def __sub__(self, other: Any) -> "Term":
        return self + call("neg", other)

    def __truediv__(self, other: Any) -> "Term":
        return self * call("reciprocal", other)

    def __pow__(self, other: Any) -> "Term":
        return call("pow", self, other)

    def with_values(self, values: Mapping[str, "Term"]) -> "Term":
        found: dict[Tree, Any] = {}
        for part in self.parts() if self.has(*values) else ():
            if part.has(*values):
                arguments = tuple(found.get(argument, argument) for argument in part.args)
                found[part] = values[part.data] if part.op == "name" else Term(part.op, arguments, part.data)
        return found.get(self, self)


def term(given: Any) -> Term:
    """A name from its text, a number from an integer or a fraction, or the term that stands for a node."""
    if isinstance(given, Tree):
        return given if isinstance(given, Term) else Term("add", (given,))
    return Term("name", data=given) if isinstance(given, str) else Term("number", data=Fraction(given))


def call(op: str, *arguments: Any) -> Term:
    return Term(op, tuple(map(term, arguments)))


TRUE, FALSE = call("and"), call("or")
