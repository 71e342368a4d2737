"""Sets of dtypes, under the names that jaxtyping gives them."""

import re
from typing import TypeAlias

DTypes: TypeAlias = frozenset[str]

_UNSIGNED = frozenset(f"uint{bits}" for bits in (2, 4, 8, 16, 32, 64))
_SIGNED = frozenset(f"int{bits}" for bits in (2, 4, 8, 16, 32, 64))
_COMPLEX = frozenset({"complex64", "complex128"})
_NAMED_FLOATS = {
    "Float4e2m1fn": "float4_e2m1fn",
    "Float8e4m3b11fnuz": "float8_e4m3b11fnuz",
    "Float8e4m3fn": "float8_e4m3fn",
    "Float8e4m3fnuz": "float8_e4m3fnuz",
    "Float8e5m2": "float8_e5m2",
    "Float8e5m2fnuz": "float8_e5m2fnuz",
    "BFloat16": "bfloat16",
    "Float16": "float16",
    "Float32": "float32",
    "Float64": "float64",
}

BOOL = frozenset({"bool"})
INT64 = frozenset({"int64"})
FLOAT32 = frozenset({"float32"})
INTEGER = _UNSIGNED | _SIGNED
FLOAT = frozenset(_NAMED_FLOATS.values())

# None stands for any dtype.
BY_NAME: dict[str, DTypes | None] = {
    **{name: frozenset({dtype}) for name, dtype in _NAMED_FLOATS.items()},
    **{f"UInt{dtype.removeprefix('uint')}": frozenset({dtype}) for dtype in sorted(_UNSIGNED)},
    **{dtype.capitalize(): frozenset({dtype}) for dtype in sorted(_SIGNED | _COMPLEX)},
    "Bool": BOOL,
    "Key": frozenset({"prng_key"}),
    "UInt": _UNSIGNED,
    "Int": _SIGNED,
    "Integer": INTEGER,
    "Float": FLOAT,
    "Complex": _COMPLEX,
    "Inexact": FLOAT | _COMPLEX,
    "Real": FLOAT | INTEGER,
    "Num": FLOAT | INTEGER | _COMPLEX,
    "Shaped": None,
}
_NAMES = {dtypes: name for name, dtypes in BY_NAME.items()}
_NUMPY_KINDS = {"floating": FLOAT, "integer": INTEGER, "signedinteger": _SIGNED, "unsignedinteger": _UNSIGNED}


def of_numpy_scalar(name: str) -> DTypes | None:
    """The dtypes of one of NumPy's scalar classes, such as `float32` or `floating`."""
    if name in _NUMPY_KINDS:
        return _NUMPY_KINDS[name]
    return frozenset({name}) if name in BOOL | FLOAT | INTEGER | _COMPLEX else None


def pattern(expression: re.Pattern[str]) -> str:
    """What stands in a set of dtypes for all whose names match."""
    return f"/{'(?i)' * bool(expression.flags & re.IGNORECASE)}{expression.pattern}"


def within(produced: DTypes | None, wanted: DTypes) -> bool | None:
    """Whether every produced dtype is a wanted one; None if that cannot be known."""
    if produced is None:
        return None
    others = produced - wanted
    named = [name for name in others if not name.startswith("/")]
    if not all(any(each.startswith("/") and re.match(each[1:], name) for each in wanted) for name in named):
        return False
    return len(named) == len(others) or None


def name_of(dtypes: DTypes | None) -> str:
    return _NAMES.get(dtypes) or "|".join(sorted(dtypes or ()))


def covering_name(dtypes: DTypes | None) -> str:
    """The narrowest of jaxtyping's names that admits all of `dtypes`."""
    covering = [(len(each), name) for name, each in BY_NAME.items() if dtypes and each and dtypes <= each]
    return min(covering)[1] if covering else "Shaped"
