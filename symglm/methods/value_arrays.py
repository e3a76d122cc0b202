"""What the scalar functions give for arrays of points."""

from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import NDArray

from symglm.proof.value import Value


class ValueArray(NDArrayOperatorsMixin):
    """Estimates. NumPy and arithmetic see the floats `mid`, and an entry is a `Value`."""

    grade = "estimated"

    def __init__(self, values: NDArray[Any]) -> None:
        self._values, self.shape = values, values.shape
        self.mid = values.astype(float)
        radii = np.reshape([float(value.radius) for value in values.flat], self.shape)
        self.radius = radii + np.where(radii > 0, abs(self.mid), 0) * np.finfo(float).eps

    def __len__(self) -> int:
        return len(self._values)

    def __getitem__(self, index: Any) -> "Value | ValueArray":
        return entry if isinstance(entry := self._values[index], Value) else ValueArray(entry)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.mid, dtype)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **keywords: Any) -> Any:
        if any(isinstance(target, ValueArray) for target in keywords.get("out", ())):
            del keywords["out"]
        return getattr(ufunc, method)(*(x.mid if isinstance(x, ValueArray) else x for x in inputs), **keywords)

    def to_json(self) -> Any:
        return np.vectorize(Value.to_json, [object])(self._values).tolist()

    def __repr__(self) -> str:
        return f"{self.mid} ({self.grade})"
