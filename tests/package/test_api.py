import re
from functools import reduce
from importlib import import_module
from pkgutil import resolve_name

import pytest

from tests.package import api

STORED = api.scoped(api.STORED.read_text(encoding="utf-8"))
NOW = api.scoped(api.text())


def test_every_public_name_and_signature_is_stored():
    assert [line for line in NOW if line not in STORED] == [], api.__doc__.splitlines()[-1]


def split(signature):
    """The parameters that can be given by position, and the keyword-only ones."""
    parameters = re.split(r", (?=[*/]|\w+(?:=|,|$))(?![^(\[]*[)\]])", signature[1:-1])
    star = next((at for at, each in enumerate(parameters) if each.startswith("*")), len(parameters))
    return [
        [each for each in part if each not in ("", "*", "/")]
        for part in (parameters[:star], parameters[star:])
    ]


def extends(new, old):
    """Whether every call of the old signature means the same under the new one."""
    (placed, named), (were_placed, were_named) = split(new), split(old)
    now = {each.partition("=")[0]: each for each in placed + named}
    before = {each.partition("=")[0]: each for each in were_placed + were_named}
    return (
        list(now)[: min(len(placed), len(were_placed))] == list(before)[: len(were_placed)]
        and all(name in now and each in (name, now[name]) for name, each in before.items())
        and all("=" in each or each[0] == "*" for name, each in now.items() if name not in before)
    )


@pytest.mark.parametrize(
    ("new", "verdict"),
    [
        ("(a, b=(1, 2), c=0, *, d=None, e=1)", True),
        ("(a=0, b=(1, 2), d=None)", True),
        ("(b=(1, 2), a=0, *, d=None)", False),
        ("(a, b=(1, 3), *, d=None)", False),
        ("(a, *, b=(1, 2), d=None)", False),
        ("(a, b=(1, 2), *, c, d=None)", False),
        ("(a, b=(1, 2))", False),
    ],
)
def test_what_extends_a_signature(new, verdict):
    assert extends(new, "(a, b=(1, 2), *, d=None)") == verdict


def still_holds(module, owner, line):
    name, rest = re.fullmatch(r"(?:class |def | *)(\w*)(.*)", line).groups()
    if not module.startswith("typedflow"):
        return False
    value = reduce(getattr, filter(None, (owner, name)), import_module(module))
    if line.startswith("class "):
        bases = re.findall(r"\w+", rest.rpartition("(")[2])
        return set(bases) <= {each.__name__ for each in value.__mro__}
    if rest.startswith(" = typedflow"):
        return issubclass(value, resolve_name(rest[3:]))
    return extends(api.parameters(value), rest) if rest.startswith("(") else not rest


def test_every_stored_line_still_holds():
    assert [line for line in STORED if line not in NOW and not still_holds(*line)] == []
