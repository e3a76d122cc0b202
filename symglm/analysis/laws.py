"""The named shapes of densities, as SymPy's expressions."""

from symglm.algebra.build import expression
from symglm.model import components

NORMAL = components.NORMAL.mapped(expression)
UNIFORM = components.UNIFORM.mapped(expression)
LAPLACE = components.LAPLACE.mapped(expression)
EXPONENTIAL = components.EXPONENTIAL.mapped(expression)
LOGISTIC = components.LOGISTIC.mapped(expression)
