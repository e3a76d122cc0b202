"""How trusted code asks untrusted code for a proposal, without importing it."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Generic, TypeVar

Adviser = TypeVar("Adviser")


class Advice(Generic[Adviser]):
    """A place for an adviser. Whoever asks it checks the answer, so a wrong one can only cost time or the proof."""

    def __init__(self, name: str) -> None:
        self._adviser: ContextVar[Adviser] = ContextVar(name)

    @contextmanager
    def given_by(self, adviser: Adviser) -> Iterator[None]:
        token = self._adviser.set(adviser)
        try:
            yield
        finally:
            self._adviser.reset(token)

    @property
    def adviser(self) -> Adviser:
        return self._adviser.get()
