"""Removes each safeguard of the proofs in turn, and checks that a test notices.

    python tests/safeguards/remove.py [WORD]...

With words, only the safeguards whose name or list holds one of them are removed. The lists are the TOML files beside
this script. The work is done in a copy of the project.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
TESTS_FAILED = 1


@dataclass(frozen=True)
class Safeguard:
    """In `file`, `text` stands exactly once. With `replacement` in its place, the quick `test` must fail."""

    topic: str
    name: str
    lemma: str
    file: str
    text: str
    replacement: str
    test: str


def safeguards():
    lists = {path.stem: tomllib.loads(path.read_text(encoding="utf-8")) for path in sorted(HERE.glob("*.toml"))}
    return [Safeguard(topic, **entry) for topic, found in lists.items() for entry in found["safeguard"]]


def run_tests(project, *tests):
    command = [sys.executable, "-m", "pytest", "-x", "-q", "-p", "no:cacheprovider", *tests]
    # Bytecode is keyed by a file's size and second, so it could outlive a removal.
    environment = os.environ | {"PYTHONPATH": str(project), "PYTHONDONTWRITEBYTECODE": "1"}
    return subprocess.run(command, cwd=project, env=environment, capture_output=True, text=True)


def is_noticed(project, safeguard):
    path = project / safeguard.file
    source = path.read_text(encoding="utf-8")
    if source.count(safeguard.text) != 1:
        sys.exit(f"{safeguard.name}: its text stands {source.count(safeguard.text)} times in {safeguard.file}.")
    path.write_text(source.replace(safeguard.text, safeguard.replacement), encoding="utf-8")
    finished = run_tests(project, safeguard.test)
    path.write_text(source, encoding="utf-8")
    # A replacement that merely crashes would fail any test.
    is_broken = any(
        f"E   {error}" in finished.stdout.replace("E       ", "E   ") for error in ("NameError", "TypeError")
    )
    return finished.returncode == TESTS_FAILED and not is_broken


def main(words):
    chosen = [each for each in safeguards() if not words or any(w in f"{each.topic} {each.name}" for w in words)]
    with tempfile.TemporaryDirectory() as folder:
        project = Path(folder)
        for name in ("symglm", "tests", "derivations"):
            shutil.copytree(ROOT / name, project / name, ignore=shutil.ignore_patterns("__pycache__"))
        shutil.copy(ROOT / "pyproject.toml", project)
        if (intact := run_tests(project, *sorted({each.test for each in chosen}))).returncode:
            sys.exit(f"The tests fail with every safeguard in place:\n{intact.stdout}")
        missed = 0
        for safeguard in chosen:
            noticed = is_noticed(project, safeguard)
            missed += not noticed
            print(f"{'noticed' if noticed else 'MISSED ':<9}{safeguard.lemma:<28}{safeguard.name}", flush=True)
    print(f"{len(chosen) - missed} of {len(chosen)} removals were noticed.")
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
