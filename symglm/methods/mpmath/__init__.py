"""The mpmath method: high-precision quadrature of the formulas that `derive` prints. Its radii are estimates.

It is the second opinion, so it takes no numerics from the certified method or from the float method.
"""

from symglm.methods.mpmath.engine import expectation, observe, second_moment

__all__ = ["expectation", "observe", "second_moment"]
