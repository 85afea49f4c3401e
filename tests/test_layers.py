"""Imports point down the layers, and only one module knows the stored keys."""

import ast
from importlib.util import resolve_name
from pathlib import Path

import pytest

import skgated

PACKAGE = Path(skgated.__file__).parent
MODULES = sorted(PACKAGE.rglob("*.py"))
# From the bottom up. All other modules are tools, which may import anything.
LAYERS = [
    "_utils",
    "_ops",
    "_data",
    "_models",
    "_training",
    "_recipes",
    "_search",
    "_estimators",
]


def level(module):
    top = module.partition(".")[2].partition(".")[0]
    return LAYERS.index(top) if top in LAYERS else len(LAYERS)


def upward_imports(source, package):
    for node in ast.walk(ast.parse(source)):
        names = []
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), package)
            names = [f"{base}.{alias.name}" for alias in node.names]
        for name in names:
            if name.partition(".")[0] == "skgated" and level(name) > level(package):
                yield name


@pytest.mark.parametrize("path", MODULES, ids=lambda p: str(p.relative_to(PACKAGE)))
def test_no_import_points_upward(path):
    package = ".".join(path.parent.relative_to(PACKAGE.parent).parts)
    assert list(upward_imports(path.read_text(encoding="utf-8"), package)) == []


def test_upward_imports_are_found():
    source = "from .. import _ops, export\nfrom .._models import a\nimport skgated"
    found = list(upward_imports(source, "skgated._data"))
    assert found == ["skgated.export", "skgated._models.a", "skgated"]


def test_one_module_knows_the_stored_keys():
    knowing = [p.name for p in MODULES if "_fitted_state" in p.read_text("utf-8")]
    assert knowing == ["state.py"]
