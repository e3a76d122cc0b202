"""Sections of a derivation as LaTeX: for a paper, or as one formula for a notebook."""

import textwrap
from collections.abc import Iterable, Iterator
from itertools import groupby

import sympy as sp

from symglm.export.latex_math import latex_of
from symglm.export.layout import LineBreaker
from symglm.export.width import width
from symglm.files.text import PREAMBLE, escaped
from symglm.symbolic.equations import Equation, Item, Section, Sentence, Verbatim, listed

# Inline formulas leave a paragraph few places to break. The group keeps these settings out of the user's paper.
_OPENING, _CLOSING = r"\begingroup\allowdisplaybreaks\setlength{\emergencystretch}{3em}", r"\par\endgroup"

# The text width of the article class at 10 pt, so that a fragment also fits a paper with wide margins.
_LINE = 34.5
_LONGEST_LEFT = 10.0
_RELATION = 1.4
_NOTEBOOK_CHARACTERS = 90
_NUMBERS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")


def math_of(part: sp.Basic | Verbatim) -> str:
    return part.latex if isinstance(part, Verbatim) else latex_of(part)


def relation_of(equation: Equation) -> str:
    return equation.relation.replace("~", r"\sim")


def _rows(equations: list[Equation], breaker: LineBreaker) -> list[list[str]]:
    """For each equation, its aligned lines."""
    lefts = [math_of(equation.left) for equation in equations]
    room = _LINE - _RELATION - max((size for left in lefts if (size := width(left)) <= _LONGEST_LEFT), default=0)
    rows = []
    for equation, left in zip(equations, lefts, strict=True):
        lines = [equation.right.latex] if isinstance(equation.right, Verbatim) else breaker.lines(equation.right, room)
        if width(left) <= _LONGEST_LEFT:
            start = [f"{left} &{relation_of(equation)} {lines[0]}"]
        else:
            broken = [left] if isinstance(equation.left, Verbatim) else breaker.lines(equation.left, room)
            start = [*(f"&{line}" for line in broken), f"&{relation_of(equation)} {lines[0]}"]
        rows.append([*start, *(rf"&\quad {line}" for line in lines[1:])])
    return rows


def _in_words(equation: Equation, is_plural: bool) -> str:
    depth = equation.dimension or 0
    if equation.form == "closed form":
        return "in closed form"
    if depth == 0:
        form = "series" if equation.is_series else f"sum{'s' * is_plural} over roots"
    else:
        count = _NUMBERS[depth] if depth < len(_NUMBERS) else depth
        form = f"{count}-dimensional integral{'s' * is_plural}{' with a series' * equation.is_series}"
    return form if is_plural else f"a {form}"


def _verdict(section: Section) -> Iterator[Sentence]:
    """Which results are closed forms, and which are integrals."""
    graded = sorted((e for e in section.equations if e.form), key=lambda e: (e.dimension, e.form))
    clauses: list[Sentence] = []
    for _, group in groupby(graded, key=lambda equation: equation.form):
        equations = list(group)
        names = list(dict.fromkeys(map(_subject, equations)))
        is_plural = len(names) > 1
        clauses.append((*listed(names), f" {'are' if is_plural else 'is'} {_in_words(equations[0], is_plural)}"))
    if clauses:
        yield ("Here ", *(part for place, clause in enumerate(clauses) for part in ("; " * bool(place), *clause)), ".")


def _subject(equation: Equation) -> sp.Basic | Verbatim:
    if equation.relation != "=":
        return Verbatim("the threshold", r"\text{the threshold}")
    if equation.name and equation.name.endswith(")") and isinstance(equation.left, sp.Expr):
        return equation.left.func(sp.Symbol("y"), *equation.left.args[1:])
    return equation.left


def _blocks(section: Section, breaker: LineBreaker) -> Iterator[Sentence | list[str]]:
    """Sentences, and the lines of each display with its punctuation."""
    groups = [
        list(group)
        for _, group in groupby((*section.items, *_verdict(section)), key=lambda item: isinstance(item, Equation))
    ]
    ending: list[Item] = [("End",)]
    for group, following in zip(groups, [*groups[1:], ending], strict=True):
        equations = [item for item in group if isinstance(item, Equation)]
        yield from (item for item in group if isinstance(item, tuple))
        while equations:
            rows = _rows(equations, breaker)
            equations = []
            while breaker.pending:
                pending, breaker.pending = breaker.pending, []
                equations += [Equation(*pair) for pair in pending]
            opening = following[0][0] if isinstance(following[0], tuple) else ""
            goes_on = bool(equations) or (isinstance(opening, str) and opening[:1].islower())
            for row in rows:
                row[-1] += "," if goes_on or row is not rows[-1] else "."
            yield [line for row in rows for line in row]
            if equations:
                yield ("with",)


def document(sections: Iterable[Section], standalone: bool) -> str:
    breaker, lines = LineBreaker(), []
    for section in sections:
        lines += ["", rf"\subsection*{{{escaped(section.title)}}}"]
        for block in _blocks(section, breaker):
            if isinstance(block, list):
                lines += [r"\begin{align*}", " \\\\\n".join(f"  {line}" for line in block), r"\end{align*}"]
            else:
                lines.append(
                    "".join(escaped(part) if isinstance(part, str) else f"${math_of(part)}$" for part in block)
                )
    body = "\n".join([_OPENING, *lines[1:], _CLOSING]) + "\n"
    return f"{PREAMBLE}\\begin{{document}}\n{body}\\end{{document}}\n" if standalone else body


def _notebook_lines(sentence: Sentence) -> Iterator[str]:
    """A sentence in math mode, wrapped by hand because no renderer does it there."""
    formulas = iter([math_of(part) for part in sentence if not isinstance(part, str)])
    slot = "\0" * 8
    for line in textwrap.wrap(
        "".join(p if isinstance(p, str) else slot for p in sentence), _NOTEBOOK_CHARACTERS, break_on_hyphens=False
    ):
        first, *others = (rf"\text{{{words}}}" if words else "" for words in line.split(slot))
        yield first + "".join(next(formulas) + " " + words for words in others)


def notebook(sections: Iterable[Section]) -> str:
    """One displayed formula, which MathJax and KaTeX both typeset."""
    breaker, lines = LineBreaker(), []
    for section in sections:
        lines.append(rf"\textbf{{{section.title}}}")
        for block in _blocks(section, breaker):
            if isinstance(block, list):
                lines.append(r"\qquad\begin{aligned}" + r" \\ ".join(block) + r"\end{aligned}")
            else:
                lines += _notebook_lines(block)
    return "$$\\begin{aligned}\n" + " \\\\\n".join(f"&{line}" for line in lines) + "\n\\end{aligned}$$"
