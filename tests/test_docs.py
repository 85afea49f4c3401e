"""The examples of the manual run, and its links lead somewhere."""

import re
import sys
import textwrap
from pathlib import Path
from types import ModuleType
from urllib.parse import unquote, urlsplit

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [
    ROOT / "README.md",
    ROOT / "CONTRIBUTING.md",
    *sorted(ROOT.glob("docs/**/*.md")),
]
FENCE = re.compile(r"^ *```(?P<language>\w*).*\n(?P<code>(?:.*\n)*?) *```$", re.M)
LINK = re.compile(r"""\]\(([^)\s]+)|^\[[^]^]+\]: +(\S+)|(?:src|href)="([^"]+)""", re.M)

each_page = pytest.mark.parametrize(
    "page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix()
)


def examples(text):
    """Yield the Python blocks, padded so that tracebacks give the page's lines."""
    for block in FENCE.finditer(text):
        downloads = re.search(r"\bfetch_\w*\(", block["code"])
        if block["language"] == "python" and not downloads:
            padding = "\n" * text.count("\n", 0, block.start("code"))
            yield padding + textwrap.dedent(block["code"])


def prose(page):
    return FENCE.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    headings = re.findall(r"^#+ +(.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings}


def broken_links(page):
    for link in LINK.finditer(re.sub(r"`[^`]*`", "", prose(page))):
        url = urlsplit(link[link.lastindex])
        if url.scheme or url.netloc:
            continue
        target = page.parent / unquote(url.path) if url.path else page
        to_heading = url.fragment and target.suffix == ".md"
        if not target.exists() or (to_heading and url.fragment not in anchors(target)):
            yield url.geturl()


@each_page
@pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive")
def test_examples_run(page, tmp_path, monkeypatch):
    pytest.importorskip("matplotlib").use("Agg")
    plt = pytest.importorskip("matplotlib.pyplot")
    monkeypatch.chdir(tmp_path)
    module = ModuleType("manual_page")  # so that what a page defines can be pickled
    monkeypatch.setitem(sys.modules, module.__name__, module)
    try:
        for code in examples(page.read_text(encoding="utf-8")):
            exec(compile(code, page, "exec"), vars(module))
    finally:
        plt.close("all")


@each_page
def test_links_lead_somewhere(page):
    assert list(broken_links(page)) == []


def test_examples_and_broken_links_are_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# A `title`\n"
        "```python\na = f[0](x)\n```\n"
        "```sh\nls\n```\n"
        "```python\nfetch_data()\n```\n"
        "- item\n  ```python\n  b = 2\n  ```\n"
        "[ok](page.md#a-title) [ok](https://example.org) `f[0](x)`\n"
        '![a](a.png) [b](#b) <img src="c.png">\n\n[d]: d.md\n'
    )
    found = list(examples(page.read_text()))
    assert found == ["\n" * 2 + "a = f[0](x)\n", "\n" * 12 + "b = 2\n"]
    assert list(broken_links(page)) == ["a.png", "#b", "c.png", "d.md"]
