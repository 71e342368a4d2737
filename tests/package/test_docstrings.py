import doctest
import inspect
import re
from importlib import import_module

import pytest

from manual.python_names import PUBLIC_MODULES
from tests.package.api import is_ours

PUBLIC = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in map(import_module, PUBLIC_MODULES)
    for name in module.__all__
}
OURS = {
    name: value
    for name, value in PUBLIC.items()
    if (inspect.isclass(value) or inspect.isfunction(value))
    and is_ours(value)
    and not hasattr(value, "DESCRIPTOR")
}
# An alias is tested under its first name.
NAMES = list({id(OURS[name]): name for name in reversed(OURS)}.values())[::-1]


@pytest.mark.parametrize("name", NAMES)
def test_a_public_name_has_a_docstring_that_names_its_arguments(name):
    value = OURS[name]
    assert value.__doc__
    function = vars(value).get("__init__") if inspect.isclass(value) else value
    if inspect.isfunction(function) and function.__code__.co_filename != "<string>":
        text = f"{value.__doc__} {function.__doc__}"
        # Every stage takes `name`.
        arguments = set(inspect.signature(function).parameters) - {"self", "name"}
        assert [each for each in arguments if not re.search(rf"\b{each}\b", text)] == []


def examples(name):
    found = doctest.DocTestFinder().find(OURS[name], name, inspect.getmodule(OURS[name]))
    return [each for each in found if each.examples]


@pytest.mark.parametrize("name", [name for name in NAMES if examples(name)])
def test_the_examples_in_a_docstring_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    assert [each.name for each in examples(name) if runner.run(each).failed] == []
