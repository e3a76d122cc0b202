"""What the generator writes for each channel, and the runtime relies on."""

from symglm.codegen.runtime.masses import Mass, Setting

CELLS: int
LOBATTO_NODES: list[float]
LOBATTO_WEIGHTS: list[float]
LEGENDRE_1: list[float]
LEGENDRE_2: list[float]
LEGENDRE_3: list[float]
LEGENDRE_4: list[float]
EVEN_NODES: list[float]
EVEN_WEIGHTS: list[float]
FOURIER_1: list[float]
FOURIER_2: list[float]
FOURIER_3: list[float]
FOURIER_4: list[float]

def cell(number: int, at: Setting) -> Mass: ...
def add_breakpoints(at: Setting, reach: float, marks: list[float]) -> None: ...
def add_modes(at: Setting, marks: list[float]) -> None: ...
def given_m(at: Setting) -> Mass: ...
def dot(left: list[float], right: list[float]) -> float: ...
