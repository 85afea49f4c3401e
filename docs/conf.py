"""Sphinx settings. Build with ``sphinx-build -W --keep-going docs build/html``."""

import re
from typing import Any

import skgated

project = "skgated"
author = copyright = "The skgated developers"
release = skgated.__version__

extensions = [
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "myst_parser",
    "numpydoc",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["tutorials", "_templates"]  # Pages are generated from these.
sphinx_gallery_conf = {
    "examples_dirs": "tutorials",
    "gallery_dirs": "generated/tutorials",
    "within_subsection_order": "FileNameSortKey",
    "capture_repr": (),
    "download_all_examples": False,
    "write_computation_times": False,
}
html_theme = "furo"
html_title = f"skgated {release}"
html_static_path = ["_static"]
templates_path = ["_templates"]  # API pages are titled without their module.

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3

default_role = "literal"
autodoc_default_options = {"members": True, "inherited-members": True}
autodoc_typehints = "none"  # The docstrings give the types.
numpydoc_class_members_toctree = False  # Methods are on their class's page.

# Inherited docstrings point into scikit-learn's own manual and glossary.
suppress_warnings = ["ref.ref", "ref.term"]


def escape_shapes(*arguments: Any) -> None:
    """Keep ``(n, *grid_shape_)`` in a type from being read as emphasis and a link."""
    lines = arguments[-1]
    for i, line in enumerate(lines):
        name, colon, kind = line.partition(" : ")
        if colon and not line.startswith(" ") and "`" not in kind:
            lines[i] = name + colon + re.sub(r"\*|_\b", r"\\\g<0>", kind)


def link_to_tutorials(app: Any, page: str, source: list[str]) -> None:
    """Point a link to a tutorial's script at the page that is made from it."""
    source[0] = re.sub(r"\((tutorials/\w+)\.py\)", r"(generated/\1.rst)", source[0])


def widen_results(app: Any, page: str, *_: Any) -> None:
    """Give the pages of measured tables their own style sheet."""
    if page.startswith("results/"):
        app.add_css_file("results.css")


def setup(app: Any) -> None:
    """Edit the pages and the docstrings as they are built."""
    app.connect("source-read", link_to_tutorials)
    app.connect("html-page-context", widen_results)
    app.connect("autodoc-process-docstring", escape_shapes, priority=400)
