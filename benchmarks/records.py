"""The recorded figures: one small JSON file for each table, in the folder `results`.

A row holds its cells as they are printed, and the machine that measured them.
"""

import json
import platform
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import version
from pathlib import Path
from sys import modules
from typing import Self

from threadpoolctl import threadpool_info

FOLDER = Path(__file__).with_name("results")
_ALWAYS_USED = "numpy", "scikit-learn", "numba"
_RIVALS = "torch", "jax", "catboost", "pytabkit", "ngboost", "quantile_forest", "aeon"


@cache
def _processor() -> str:
    if (path := Path("/proc/cpuinfo")).exists():
        for line in path.read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()


def machine() -> str:
    """Describe what the figures depend on."""
    threads = max(
        p["num_threads"] for p in threadpool_info() if p["user_api"] == "blas"
    )
    packages = [*_ALWAYS_USED, *(name for name in _RIVALS if name in modules)]
    versions = ", ".join(f"{name} {version(name)}" for name in packages)
    return f"{_processor()}, {threads} BLAS thread(s); {versions}"


@dataclass
class Record:
    """A table whose first `n_keys` cells tell its rows apart."""

    name: str
    columns: list[str]
    n_keys: int = 1
    rows: list[list[str]] = field(default_factory=list)
    machines: list[str] = field(default_factory=list)

    @classmethod
    def load(cls, name: str) -> Self:
        """Read a recorded table."""
        data = json.loads((FOLDER / f"{name}.json").read_text(encoding="utf-8"))
        machines = [data["machines"][row[0]] for row in data["rows"]]
        rows = [row[1:] for row in data["rows"]]
        return cls(name, data["columns"], data["keys"], rows, machines)

    def put(self, cells: list[str], measured_on: str) -> None:
        """Add a row, or replace the one with the same keys."""
        keys = [row[: self.n_keys] for row in self.rows] + [cells[: self.n_keys]]
        position = keys.index(cells[: self.n_keys])
        self.rows[position : position + 1] = [cells]
        self.machines[position : position + 1] = [measured_on]

    def save(self) -> None:
        """Write the file, with a line for each row that starts with its machine."""
        distinct = list(dict.fromkeys(self.machines))
        pairs = zip(self.machines, self.rows, strict=True)
        rows = [[distinct.index(measured_on), *row] for measured_on, row in pairs]
        text = (
            f'{{"machines": {_lines(distinct)},\n"columns": {_dump(self.columns)},\n'
            f'"keys": {self.n_keys},\n"rows": {_lines(rows)}}}\n'
        )
        FOLDER.mkdir(exist_ok=True)
        (FOLDER / f"{self.name}.json").write_text(text, encoding="utf-8")


def _dump(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _lines(items: list) -> str:
    return "[\n" + ",\n".join(f" {_dump(item)}" for item in items) + "\n]"
