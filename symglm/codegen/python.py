"""A program as a Python module that needs only the standard library."""

import math

from symglm.codegen.assembly import Program, names_in

_DOT = """def dot(left: list[float], right: list[float]) -> float:
    return sum(map(mul, left, right))"""


def in_python(program: Program) -> str:
    used = set().union(*(names_in(definition.node) for definition in program.definitions.values()))
    imports = [
        "from collections.abc import Callable",
        f"from math import {', '.join(sorted(used & vars(math).keys() - program.definitions.keys()))}",
        "from operator import mul",
        "from typing import NamedTuple",
    ]
    # Python looks for an encoding in the first two lines, so the user's text must come later.
    first, *others = (f"# {line}" for line in program.notes)
    head = "\n".join([first, "#", *others, "", *imports, "", f"__all__ = {program.public}"])
    return "\n\n\n".join([head, _DOT, *(definition.text for definition in program.definitions.values())]) + "\n"
