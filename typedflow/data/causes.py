"""The likely cause of a factor or an offset, in words, for an audit and for a prediction."""

import math
from collections.abc import Iterable

import numpy as np

from typedflow.data.formats.protocol import Floats

_LENGTHS = {
    1000: ("millimetres", "metres"),
    100: ("centimetres", "metres"),
    39.37: ("inches", "metres"),
    25.4: ("millimetres", "inches"),
    10: ("millimetres", "centimetres"),
    3.281: ("feet", "metres"),
}
_VALUES = {
    1e6: ("Pa", "MPa"),
    1e5: ("Pa", "bar"),
    6895: ("Pa", "psi"),
    1000: ("Pa", "kPa"),
    100: ("Pa", "hPa"),
}
_ATMOSPHERE = 101325
# OpenFOAM's incompressible solvers divide pressure by density.
_DENSITIES = (1, 1.2)
_ZERO_CELSIUS = 273.15
# By what a value in the second unit is multiplied, and then increased, to be in the first.
_CONDITIONING = {
    ("km/h", "m/s"): (3.6, 0),
    ("degrees", "radians"): (180 / math.pi, 0),
    ("a unit such as millimetres", "one such as metres"): (1000, 0),
    ("kelvin", "degrees Celsius"): (1, _ZERO_CELSIUS),
}


def shown_number(value: float, beside: float = 0) -> str:
    """Three digits, or as many as show a difference of `beside`. No exponent where that is as short."""
    digits = max(3, min(7, 2 + int(math.log10(abs(value) / beside)))) if beside and value else 3
    rounded = float(f"{value:.{digits}g}") + 0
    return f"{rounded:,.7g}" if 1 <= abs(rounded) < 1e7 else f"{rounded:.{digits}g}"


def shown_vector(vector: Iterable[float]) -> str:
    """With four digits, and without the commas of thousands, which would part them."""
    first, *others = (f"{float(f'{each:.4g}') + 0:.7g}" for each in vector)
    return f"[{', '.join([first, *others])}]" if others else first


def as_multiple(ratio: float) -> str:
    return f"{shown_number(ratio)} times" if ratio > 0.1 else f"1/{shown_number(1 / ratio)} of"


def length_units(ratio: float, within: float) -> tuple[str, str] | None:
    """The unit that would make a length so many times the usual one, and the usual unit."""
    return _units(ratio, _LENGTHS, within)


def conditioning_units(values: Floats, low: Floats, high: Floats) -> tuple[str, str] | None:
    """A unit that `values` may be in, and the one in which they then lie between `low` and `high`."""
    for units, (factor, offset) in _CONDITIONING.items():
        for forwards, meant in ((True, (values - offset) / factor), (False, values * factor + offset)):
            if np.all((low <= meant) & (meant <= high) & (meant * values != 0)):
                return _in_order(units, forwards)
    return None


def of_conditioning(values: Floats, of_cases: Floats) -> str:
    """`of_cases` has a row for each of the other cases, and NaN where it has no value."""
    low, high = np.nanmin(of_cases, axis=0), np.nanmax(of_cases, axis=0)
    if units := conditioning_units(values, low, high):
        return "Is it in {}, and the others in {}?".format(*units)
    return "Is it in another unit, or mistyped?"


def of_size(ratio: float) -> str:
    if units := length_units(ratio, within=1.6):
        return "Is it in {}, and the others in {}?".format(*units)
    return "Is it in another unit, or another kind of body?"


def of_scale(ratio: float, is_scalar: bool) -> str:
    if is_scalar and (units := _units(ratio, _VALUES, within=3)):
        return "Is it in another unit, such as {} among {}?".format(*units)
    return "Is it in another unit, or did the run " + ("diverge?" if ratio > 1 else "end early?")


def of_offset(offset: float) -> str:
    if any(math.isclose(abs(offset), _ATMOSPHERE / each, rel_tol=0.08) for each in _DENSITIES):
        return "Is it {} pressure, and the others {}?".format(*_in_order(("absolute", "gauge"), offset > 0))
    if math.isclose(abs(offset), _ZERO_CELSIUS, rel_tol=0.08):
        return "Is it in {}, and the others in {}?".format(*_in_order(("kelvin", "Celsius"), offset > 0))
    return "Is it measured from another zero, as absolute pressure is?"


def _units(ratio: float, factors: dict[float, tuple[str, str]], within: float) -> tuple[str, str] | None:
    def error(factor: float) -> float:
        return abs(abs(math.log(ratio)) - math.log(factor))

    nearest = min(factors, key=error)
    return _in_order(factors[nearest], ratio > 1) if error(nearest) < math.log(within) else None


def _in_order(pair: tuple[str, str], forwards: bool) -> tuple[str, str]:
    return pair if forwards else (pair[1], pair[0])
