"""The API reference holds every public name, and no signature in it names a class that it lacks."""

import ast
import importlib
import inspect
import pkgutil
import re
from pathlib import Path

import pytest
import replicability

PACKAGE = Path(replicability.__file__).parent
PAGE = (Path(__file__).parents[1] / "docs" / "api.md").read_text("utf-8")
ENTRIES = dict(re.findall(r"^::: (\S+)(\n    options: .*)?", PAGE, re.MULTILINE))
"""Each path on the page has its options."""
MADE_BY_THE_PACKAGE = {replicability.Reduced, replicability.Digest, replicability.Explanation}
"""Users only pass these on, so the reference shows no constructor."""


def public_modules(package=replicability):
    yield package
    for found in pkgutil.iter_modules(getattr(package, "__path__", ()), f"{package.__name__}."):
        if not found.name.rpartition(".")[2].startswith("_"):
            yield from public_modules(importlib.import_module(found.name))


def exported(item):
    """A module stands for the classes and functions in its `__all__`."""
    if inspect.ismodule(item):
        return [each for name in item.__all__ for each in exported(getattr(item, name))]
    return [item] if callable(item) else []


def shown():
    """Each class or function of the reference comes with the options of its entry."""
    return {
        item: options
        for path, options in ENTRIES.items()
        for item in exported(pkgutil.resolve_name(path))
    }


def members(item):
    """A class shows the methods and properties that this package gave it."""
    for name in dir(item) if inspect.isclass(item) else ():
        member = getattr(item, name)
        member = member.fget if isinstance(member, property) else member
        is_ours = str(getattr(member, "__module__", None)).startswith("replicability")
        if inspect.isroutine(member) and is_ours and not name.startswith("_"):
            yield member


def signatures():
    for item, options in shown().items():
        is_error = inspect.isclass(item) and issubclass(item, Exception)
        if not is_error and item not in MADE_BY_THE_PACKAGE:
            yield item
        if "members: false" not in options:
            yield from members(item)


def named_in(function):
    signature = inspect.signature(function)
    annotations = [parameter.annotation for parameter in signature.parameters.values()]
    return set(re.findall(r"\w+", str([*annotations, signature.return_annotation])))


def our_classes():
    trees = (ast.parse(path.read_text("utf-8")) for path in PACKAGE.rglob("*.py"))
    nodes = (node for tree in trees for node in ast.walk(tree))
    return {node.name for node in nodes if isinstance(node, ast.ClassDef)}


@pytest.mark.parametrize("module", list(public_modules()), ids=lambda module: module.__name__)
def test_public_module_lists_its_names_and_the_reference_shows_them(module):
    assert exported(module)
    assert set(exported(module)) <= set(shown())


def test_reference_shows_only_public_names():
    public = {item for module in public_modules() for item in exported(module)}
    assert set(shown()) <= public


def test_no_signature_names_a_class_that_the_reference_lacks():
    hidden = our_classes() - {item.__name__ for item in shown()}
    assert {"Studies", "Roles", "OneEffect"} <= hidden
    named = {function.__qualname__: named_in(function) for function in signatures()}
    assert "ReplicabilityEstimator" in named["forest"]
    assert "Priors" in named["OneEffect.priors_"]
    assert {name: found & hidden for name, found in named.items() if found & hidden} == {}


def test_bad_input_raises_the_exported_error():
    with pytest.raises(replicability.InputError, match="beta_scale"):
        replicability.Priors(beta_scale=-1)
    assert issubclass(replicability.InputError, ValueError)
