"""The public names and signatures are frozen, and nothing else is public.

After a deliberate change, run this file as a script to rewrite the snapshot.
"""

import ast
import inspect
import pkgutil
import re
from importlib import import_module
from pathlib import Path

import pytest

import skgated

SNAPSHOT = Path(__file__).with_name("public_api.txt")
API_PAGE = Path(__file__).parents[1] / "docs" / "api.md"


def is_public(name):
    return not name.startswith("_")


def public_modules(package=skgated):
    yield package
    for found in pkgutil.iter_modules(getattr(package, "__path__", [])):
        if is_public(found.name):
            yield from public_modules(import_module(f"{package.__name__}.{found.name}"))


def parameters(function):
    """List the parameters and their defaults. Python versions print types apart."""
    signature = inspect.signature(function)
    bare = [
        parameter.replace(annotation=parameter.empty)
        for parameter in signature.parameters.values()
        if parameter.name != "self"
    ]
    return str(inspect.Signature(bare))[1:-1]


def call(name, function):
    """Write a signature on one line, or if that is long, one parameter a line."""
    listed = parameters(function)
    if len(name) + len(listed) < 100:
        return [f"{name}({listed})"]
    return [f"{name}(", *(f"    {part}," for part in listed.split(", ")), ")"]


def own_members(cls):
    """Yield the public members of a class, but for those that scikit-learn gives it."""
    for name in filter(is_public, dir(cls)):
        member = getattr(cls, name)
        if not getattr(member, "__module__", "").startswith("sklearn."):
            yield name, member


def documented_attributes(cls):
    section = re.search(
        r"^Attributes\n-+\n(.*?)(?:\n\n|\Z)", inspect.getdoc(cls), re.M | re.S
    )
    headers = re.findall(r"^(\w.*?) :", section[1], re.M)
    return sorted(name for header in headers for name in header.split(", "))


def describe(name, value):
    yield from call(name, value)
    if inspect.isclass(value):
        for member_name, member in own_members(value):
            full_name = f"{name}.{member_name}"
            yield from call(full_name, member) if callable(member) else [full_name]
        yield from (f"{name}.{fitted}" for fitted in documented_attributes(value))


def snapshot():
    blocks = []
    for module in public_modules():
        blocks.append(f"# {module.__name__}")
        for name in sorted(module.__all__):
            blocks.append("\n".join(describe(name, getattr(module, name))))
    return "\n\n".join(blocks) + "\n"


def test_names_and_signatures_match_the_snapshot():
    assert snapshot() == SNAPSHOT.read_text(encoding="utf-8")


@pytest.mark.parametrize("module", list(public_modules()), ids=lambda m: m.__name__)
def test_a_module_defines_nothing_public_but_its_all(module):
    imported = {
        alias.asname or alias.name.partition(".")[0]
        for node in ast.walk(ast.parse(inspect.getsource(module)))
        if isinstance(node, ast.Import | ast.ImportFrom)
        for alias in node.names
    }
    if hasattr(module, "__path__"):  # A package imports names only to offer them.
        imported = {found.name for found in pkgutil.iter_modules(module.__path__)}
    assert set(filter(is_public, vars(module))) - imported == set(module.__all__)


def test_a_fit_sets_only_documented_attributes(estimator, table):
    public = set(filter(is_public, vars(estimator.fit(*table))))
    assert public <= {*estimator.get_params(), *documented_attributes(type(estimator))}


def test_the_manual_lists_every_public_name():
    _, *sections = API_PAGE.read_text(encoding="utf-8").split(".. currentmodule:: ")
    listed = {
        section.split()[0]: sorted(re.findall(r"^   (\w+)$", section, re.M))
        for section in sections
    }
    assert listed == {m.__name__: sorted(m.__all__) for m in public_modules()}


if __name__ == "__main__":
    SNAPSHOT.write_text(snapshot(), encoding="utf-8")
