"""Keeps finished rows beside the output file, so that a run that was killed can go on."""

import hashlib
import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from symglm.files.writing import writing


class Journal:
    """One JSON line for each row. The name holds a digest of the request, so no other request reads or spoils it."""

    def __init__(self, output: Path, request: Any) -> None:
        digest = hashlib.sha256(json.dumps(request, sort_keys=True).encode()).hexdigest()
        self.path = output.with_name(f"{output.name}.{digest[:12]}.partial")

    def rows(self) -> dict[int, dict[str, Any]]:
        with writing(self.path):
            lines = self.path.read_bytes().splitlines() if self.path.exists() else []
        found = {}
        for line in lines:
            with suppress(ValueError):  # The kill came in the middle of this line.
                index, row = json.loads(line)
                found[index] = row
        return found

    def add(self, index: int, row: dict[str, Any]) -> None:
        with writing(self.path), self.path.open("a", encoding="utf-8") as file:
            file.write(f"\n{json.dumps([index, row])}\n")
            file.flush()
            os.fsync(file.fileno())

    def remove(self) -> None:
        self.path.unlink(missing_ok=True)
