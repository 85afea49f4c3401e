"""What the package takes from other libraries, and what happens if that is lost."""

import ast
import configparser
import re
import sys
from pathlib import Path

import pytest

import skgated
from skgated._utils.optional import import_extra

PACKAGE = Path(skgated.__file__).parent
DISTRIBUTIONS = {"sklearn": "scikit-learn"}


def imported_names():
    for path in PACKAGE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.level == 0:
                yield from (f"{node.module}.{alias.name}" for alias in node.names)


def foreign_names():
    own = {"skgated", *sys.stdlib_module_names}
    return {name for name in imported_names() if name.partition(".")[0] not in own}


def test_every_imported_package_is_declared():
    config = configparser.ConfigParser()
    config.read(Path(__file__).parents[1] / "setup.cfg")
    lists = (
        config["options"]["install_requires"],
        *config["options.extras_require"].values(),
    )
    declared = set(re.findall(r"^([\w-]+).*>=", "\n".join(lists), re.M))
    packages = {name.partition(".")[0] for name in foreign_names()}
    assert {DISTRIBUTIONS.get(name, name) for name in packages} <= declared


def test_only_two_private_modules_are_imported():
    private = {name for name in foreign_names() if re.search(r"\._|^numba.core", name)}
    modules = {name.rpartition(".")[0] for name in private}
    assert modules == {"sklearn.utils._param_validation", "skl2onnx._parse"}


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (None, r"not installed.*pip install \"\.\[some\]\""),
        (
            "import vanished",
            "installed but fails to import.*No module named 'vanished'",
        ),
        ("import os; os.vanished", "installed but fails to import: AttributeError"),
    ],
)
def test_an_error_about_an_extra_gives_the_cause(
    source, message, tmp_path, monkeypatch
):
    if source:
        (tmp_path / "optional.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(ImportError, match=f"Drawing needs optional, .*{message}"):
        import_extra("optional.part", extra="some", purpose="Drawing")
