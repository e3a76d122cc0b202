"""Keeps finished rows beside the output file, so that a run that was killed can go on, and loses none."""

import hashlib
import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from symglm.files.writing import save_text, writing

# In place of a row's index: the line holds the digest of an output that this request wrote.
_SAVED = -1


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


class Journal:
    """One JSON line for each row. The name holds a digest of the request, so no other request reads or spoils it."""

    def __init__(self, output: Path, request: Any) -> None:
        digest = _digest(json.dumps(request, sort_keys=True).encode())[:12]
        self.output, self.path = output, output.with_name(f"{output.name}.{digest}.partial")
        self._aside = output.with_stem(f"{output.stem}.unfinished-{digest}")

    def rows(self) -> dict[int, dict[str, Any]]:
        return {index: row for index, row in self._entries().items() if index != _SAVED}

    def _entries(self) -> dict[int, dict[str, Any]]:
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

    def _may_replace(self, text: str) -> bool:
        """Whether the output holds no finished row that `text` could lack."""
        with writing(self.output):
            old = self.output.read_bytes() if self.output.exists() else b""
        return old in (b"", text.encode()) or self._entries().get(_SAVED) == {"digest": _digest(old)}

    def save(self, text: str, has_failures: bool, is_final: bool) -> str:
        """Writes the result, and says where. `is_final` if another try could add nothing."""
        if has_failures and not self._may_replace(text):
            save_text(self._aside, text)
            return f"Kept {self.output} as it was, since this run has failed rows. Wrote {self._aside}."
        save_text(self.output, text)
        with writing(self.output):
            self._aside.unlink(missing_ok=True)
            if is_final:
                self.path.unlink(missing_ok=True)
            else:
                self.add(_SAVED, {"digest": _digest(text.encode())})
        return f"Wrote {self.output}."
