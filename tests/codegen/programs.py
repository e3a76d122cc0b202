"""Loads generated programs, so that each language is called in the same way."""

import ctypes
import inspect
import os
import subprocess
from itertools import count
from types import SimpleNamespace

_NUMBERS = count()
STRICT = ["-std=c99", "-pedantic", "-Wall", "-Werror", "-O1"]


def _module(derivation):
    namespace = {}
    exec(compile(derivation.code("python"), "generated.py", "exec"), namespace)
    return namespace


def in_python(derivation):
    module = _module(derivation)
    return SimpleNamespace(psi=module[f"psi_{derivation.kind}"], posterior=module[f"posterior_{derivation.kind}"])


def in_c(derivation, folder):
    source = folder / f"program{next(_NUMBERS)}.c"
    source.write_text(derivation.code("c"), encoding="ascii")
    target = source.with_suffix(".so")
    compiled = subprocess.run(["cc", *STRICT, "-shared", "-fPIC", "-o", target, source, "-lm"], capture_output=True)
    assert compiled.returncode == 0, compiled.stderr.decode()
    library = ctypes.CDLL(str(target))

    def wrapped(twin):
        signature, function = inspect.signature(twin), getattr(library, twin.__name__)
        record = signature.return_annotation
        function.argtypes = [ctypes.c_double] * len(signature.parameters)
        function.restype = type(
            "Record", (ctypes.Structure,), {"_fields_": [(f, ctypes.c_double) for f in record._fields]}
        )

        def call(*arguments, **keywords):
            found = function(*signature.bind(*arguments, **keywords).args)
            return record(*(getattr(found, field) for field in record._fields))

        return call

    return SimpleNamespace(**{name: wrapped(twin) for name, twin in vars(in_python(derivation)).items()})


def in_julia(derivation, folder, name, points):
    """The fields of one function at each point. Julia is slow to start, so all are asked for at once."""
    function = f"Symglm{derivation.kind.capitalize()}.{name}_{derivation.kind}"
    script = folder / "program.jl"
    loop = (
        f'for point in {points}\nv = {function}(point...)\nprintln(join(getfield.([v], propertynames(v)), " "))\nend\n'
    )
    script.write_text(derivation.code("julia") + loop)
    environment = os.environ | {"JULIA_DEPOT_PATH": f"{folder}{os.pathsep}"}
    finished = subprocess.run(["julia", script], capture_output=True, text=True, timeout=300, env=environment)
    assert (finished.returncode, finished.stderr) == (0, "")
    return [list(map(float, line.split())) for line in finished.stdout.splitlines()]
