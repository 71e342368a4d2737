import pytest
from hypothesis import given
from hypothesis import strategies as st

from typedflow import InvalidTypeSignatureError
from typedflow.schema.axes import parse_shape
from typedflow.schema.formulas import evaluate


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("  n   3 ", "n 3"),
        ("*batch #n _ _named", "*batch #n _ _"),
        ("... 2*n", "... 2*n"),
        ("rows=8 xyz=3", "rows=8 3"),
        ("doc=n", "n"),
        ("", ""),
        ("f(n,key=1) 0", "f(n,key=1) 0"),
    ],
)
def test_shapes_are_read(text, shown):
    assert " ".join(map(str, parse_shape(text))) == shown


@pytest.mark.parametrize(
    "text", ["n, 3", "*a *b", "... ...", "n#", "##n", "*3", "_3", "a...", "n" * 201, "-1 3", "n=-8"]
)
def test_bad_shapes_are_refused(text):
    with pytest.raises(InvalidTypeSignatureError, match="is not a shape"):
        parse_shape(text)


@pytest.mark.parametrize(
    ("formula", "size"),
    [
        ("2*n+1", 9),
        ("n//3", 1),
        ("m+1", None),
        ("n//0", None),
        ("9**9**9", None),
        ("exit()", None),
        ("n+", None),
        ("True", None),
        ("n#2", None),
        ("1if(n)else(2)", None),
    ],
)
def test_formulas_are_arithmetic_and_never_code(formula, size, recwarn):
    assert evaluate(formula, {"n": 4}) == size
    assert not recwarn


@given(st.text("nm3 #*_?=.,+-()\0é", max_size=12))
def test_any_text_is_read_or_refused(text):
    try:
        shape = parse_shape(text)
    except InvalidTypeSignatureError:
        return
    assert len(shape) == len(text.split())
    assert all(isinstance(evaluate(axis.name, {"n": 2}), int | None) for axis in shape)
