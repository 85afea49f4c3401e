"""Write the recorded figures into the manual's tables, and draw its charts.

A page asks for a table with the two lines ``<!-- results: NAME -->`` and
``<!-- end -->``. With "transposed" after the name, its rows become columns.
"""

import re
from pathlib import Path
from string import ascii_uppercase

from .records import FOLDER, Record
from .report import markdown_row

DOCS = Path(__file__).parents[1] / "docs"
_BLOCK = re.compile(
    r"(<!-- results: (?P<name>\S+)(?P<transposed> transposed)? -->\n).*?(<!-- end -->)",
    re.S,
)


def pages() -> dict[Path, str]:
    """Return the text that each page of the manual should have."""
    records = {p.stem: Record.load(p.stem) for p in sorted(FOLDER.glob("*.json"))}
    machines = sorted({m for record in records.values() for m in record.machines})
    letters = dict(zip(machines, ascii_uppercase, strict=False))

    def fill(block: re.Match) -> str:
        if block["name"] == "machines":
            lines = [["machine", "processor, threads and versions"]]
            lines += [[letter, machine] for machine, letter in letters.items()]
            text = _markdown(lines)
        else:
            text = _table(records[block["name"]], letters, bool(block["transposed"]))
        return f"{block[1]}\n{text}\n\n{block[4]}"

    paths = DOCS / "results.md", *sorted(DOCS.glob("results/*.md"))
    return {p: _BLOCK.sub(fill, p.read_text(encoding="utf-8")) for p in paths}


def _table(record: Record, letters: dict[str, str], transposed: bool) -> str:
    lines, used = [record.columns, *record.rows], [letters[m] for m in record.machines]
    caption = f"\n\nMeasured on [machine {used[0]}](../results.md#machines)."
    if len(set(used)) > 1:
        cells, caption = ["machine", *used], ""
        lines = [[*line, cell] for line, cell in zip(lines, cells, strict=True)]
    if transposed:
        lines = [list(column) for column in zip(*lines, strict=True)]
    return _markdown(lines) + caption


def _markdown(lines: list[list[str]]) -> str:
    return "\n".join(map(markdown_row, [lines[0], ["---"] * len(lines[0]), *lines[1:]]))


if __name__ == "__main__":
    from .charts import draw_all

    for path, content in pages().items():
        path.write_text(content, encoding="utf-8")
    draw_all(DOCS / "images")
