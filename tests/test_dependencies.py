"""What the package takes from other libraries, and what happens if that is lost."""

import ast
import configparser
import re
import subprocess
import sys
from pathlib import Path

import pytest

import skgated
from skgated._utils.optional import import_extra

PACKAGE = Path(skgated.__file__).parent
DISTRIBUTIONS = {"sklearn": "scikit-learn"}

WITHOUT_A_MODULE = """
import sys
import sklearn.datasets, sklearn.linear_model
sys.modules["{}"] = None
from skgated import GatedSoftmaxClassifier
from skgated.datasets import make_rectangles
model = GatedSoftmaxClassifier(2, max_iter=2).fit(*make_rectangles(20, random_state=0))
assert model.n_iter_ == 2
print("fitted")
model.set_callbacks(object())
"""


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
    ("module", "message"),
    [
        ("sklearn.utils._param_validation", "cannot check parameter values"),
        ("sklearn.callback", "cannot run callbacks"),
    ],
)
def test_a_moved_module_costs_only_its_feature(module, message):
    command = [sys.executable, "-c", WITHOUT_A_MODULE.format(module)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert result.stdout.strip() == "fitted", result.stderr
    assert message in result.stderr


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
