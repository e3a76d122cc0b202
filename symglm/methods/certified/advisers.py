"""Every adviser that the proofs of integrals ask."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def advised() -> Iterator[None]:
    yield
