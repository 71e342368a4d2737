"""Formulas for the size of an axis, such as `2*n+1`. They are read as arithmetic, and never run as code."""

import ast
import operator
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from fractions import Fraction
from functools import lru_cache
from typing import TypeAlias

from typedflow.schema.axes import Axis, Identity, Origin

# A size as a sum of multiples of the sizes of axes, and of `_ONE`.
Terms: TypeAlias = Mapping[Identity, int]

_ONE: Identity = ("", "", 0)
_LARGEST_EXPONENT = 64
# Python's parser prints warnings about some other text, such as "1if".
_ARITHMETIC = re.compile(r"(?:[^\W\d]\w*+|[0-9]++\b|[-+*/%(),])+")
_UNREADABLE = (KeyError, ValueError, ZeroDivisionError)


def _power(base: Fraction, exponent: Fraction) -> Fraction:
    height = max(abs(base.numerator), base.denominator)
    if exponent.denominator > 1 or max(abs(exponent.numerator), height.bit_length()) > _LARGEST_EXPONENT:
        raise ValueError
    return base**exponent.numerator


_OPERATORS: dict[type[ast.operator], Callable[[Fraction, Fraction], Fraction]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: _power,
}
_FUNCTIONS: dict[str, Callable[[list[Fraction]], Fraction]] = {"min": min, "max": max}


@lru_cache(maxsize=1024)
def _parsed(formula: str) -> ast.expr | None:
    with suppress(SyntaxError):
        return ast.parse(formula, mode="eval").body if _ARITHMETIC.fullmatch(formula) else None
    return None


def evaluate(formula: str, sizes: Mapping[str, int]) -> int | None:
    """The size that a formula comes to, if it is arithmetic over known sizes and gives a whole number."""

    def value(node: ast.expr | None) -> Fraction:
        match node:
            case ast.Constant(value=int(number)) if not isinstance(number, bool):
                return Fraction(number)
            case ast.Name(id=name):
                return Fraction(sizes[name])
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return -value(operand)
            case ast.BinOp(left=left, op=op, right=right):
                return Fraction(_OPERATORS[type(op)](value(left), value(right)))
            case ast.Call(func=ast.Name(id=name), args=args, keywords=[]):
                return _FUNCTIONS[name]([value(each) for each in args])
        raise ValueError

    try:
        size = value(_parsed(formula))
    except _UNREADABLE:
        return None
    return size.numerator if size.denominator == 1 else None


def expand(formula: str, axes_named: Callable[[str], tuple[Axis, ...]]) -> Terms | None:
    """A formula in terms of the axes that its names stand for, if it only adds multiples of them."""

    def terms(node: ast.expr | None) -> Terms:
        match node:
            case ast.Constant(value=int(number)):
                return {_ONE: number}
            case ast.Name(id=name):
                (axis,) = axes_named(name)
                if (found := terms_of(axis)) is not None:
                    return found
            case ast.BinOp(left=left, op=ast.Add() | ast.Sub() as op, right=right):
                return _sum(terms(left), terms(right), 1 if isinstance(op, ast.Add) else -1)
            case ast.BinOp(left=left, op=ast.Mult(), right=right):
                factor, other = sorted((terms(left), terms(right)), key=lambda side: side.keys() != {_ONE})
                if factor.keys() == {_ONE}:
                    return _sum({}, other, factor[_ONE])
        raise ValueError

    try:
        return terms(_parsed(formula))
    except _UNREADABLE:
        return None


def terms_of(axis: Axis) -> Terms | None:
    if axis.variadic or axis.broadcast:
        return None
    if axis.size is not None:
        return {_ONE: axis.size}
    if axis.terms:
        return dict(axis.terms)
    if axis.is_formula and axis.origin is Origin.DECLARED:
        return expand(axis.name, lambda name: (Axis(name),))
    return {axis.identity: 1} if axis.name else None


def same_size(first: Terms | None, second: Terms | None) -> bool | None:
    """Whether two sizes are equal; None if that depends on the data."""
    if first is None or second is None:
        return None
    signs = {factor > 0 for factor in _sum(first, second, -1).values()}
    return None if len(signs) == 2 else not signs


def _sum(first: Terms, second: Terms, times: int) -> Terms:
    total = {key: first.get(key, 0) + times * second.get(key, 0) for key in {**first, **second}}
    return {key: factor for key, factor in total.items() if factor}
