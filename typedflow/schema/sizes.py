"""Axis sizes that come from a stage's arguments, as in "3 {self.size} {self.size}"."""

import numbers
import re
from collections.abc import Callable, Sequence, Sized

from typedflow.schema.formulas import evaluate

_FIELD = re.compile(r"\{([^{}]*)\}")
_ATTRIBUTE = re.compile(r"(?P<len>len\()?\bself\.(?P<name>\w+)(?P<rest>(?:\.\w+|\[-?\d+\])*)(?(len)\))")
_ACCESS = re.compile(r"\.(\w+)|\[(-?\d+)\]")
_WORD = re.compile(r"(#?(?:\w+=)?#?)(.*)")


def filled(text: str, value_of: Callable[[str], object]) -> str:
    """A shape with the sizes that `value_of(attribute)` gives. What it cannot give stays as it is written."""

    def attribute(found: re.Match[str]) -> str:
        value = _followed(value_of(found["name"]), found["rest"])
        if found["len"]:
            value = len(value) if isinstance(value, Sized) else None
        return f"({int(value)})" if isinstance(value, numbers.Integral) else found[0]

    def field(found: re.Match[str]) -> str:
        return _computed(_ATTRIBUTE.sub(attribute, found[1])) or found[0]

    def word(written: str) -> str:
        parts = _WORD.fullmatch(_FIELD.sub(field, written))
        assert parts is not None
        prefix, formula = parts.groups()
        return prefix + (_computed(formula) or formula)

    return " ".join(word(each) if "{" in each else each for each in text.split())


def _followed(value: object, accesses: str) -> object:
    for name, position in _ACCESS.findall(accesses):
        if name:
            value = getattr(value, name, None)
        elif isinstance(value, Sequence) and -len(value) <= int(position) < len(value):
            value = value[int(position)]
        else:
            return None
    return value


def _computed(formula: str) -> str | None:
    size = evaluate(formula, {})
    return None if size is None or size < 0 else str(size)
