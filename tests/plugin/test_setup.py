"""What the plugin assumes of the core, of its dependencies and of the manual."""

import json
import pkgutil
import re
import tomllib
from importlib.metadata import version

import jaxtyping
import pytest
from mypy.nodes import MypyFile
from mypy.options import Options

from tests.plugin import checking
from typedflow.analysis import findings
from typedflow.mypy import codes, internals, names, plugin
from typedflow.mypy.memory import codec
from typedflow.mypy.translate.marks import WrittenNotes
from typedflow.mypy.versions import SUPPORTED, supported_range, warn_if_unsupported
from typedflow.schema import dtypes

ROOT = checking.HERE.parent.parent
MANUAL = ROOT / "docs/checking.md"


def defined_as(name):
    found = pkgutil.resolve_name(":".join(name.rsplit(".", 1)))
    return f"{found.__module__}.{found.__name__}"


def test_the_names_that_it_recognizes_are_the_core_s():
    full_names = [name for name in vars(names).values() if str(name).startswith("typedflow.core.")]
    assert len(full_names) > 15
    assert list(map(defined_as, full_names)) == full_names


def test_it_knows_where_predict_and_evaluate_are_defined():
    pytest.importorskip("torch")
    assert (defined_as(names.PREDICT), defined_as(names.EVALUATE)) == (names.PREDICT, names.EVALUATE)


def test_the_shadow_has_every_dtype_of_jaxtyping():
    shadowed = re.findall(r"class (\w+)\(_DType\)", (ROOT / "typedflow/mypy/shadow.pyi").read_text())
    assert set(shadowed) == dtypes.BY_NAME.keys()
    assert {name for name, each in vars(jaxtyping).items() if hasattr(each, "dtypes")} <= set(shadowed)


def test_every_code_is_documented():
    documented = re.findall(r"^\| `(typedflow-[\w-]+)` \|", MANUAL.read_text(), re.MULTILINE)
    of_plugin = [*codes.BY_NAME, codes.UNVERIFIED.code]
    of_check = {each for each in vars(findings).values() if re.fullmatch(r"typedflow-[\w-]+", str(each))}
    assert documented[: len(of_plugin)] == of_plugin
    assert sorted(documented[len(of_plugin) :]) == sorted(of_check.difference(of_plugin))


@pytest.mark.parametrize("package", SUPPORTED)
def test_the_package_the_plugin_and_the_manual_declare_one_range(package):
    dependencies = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert supported_range(package) in dependencies
    assert supported_range(package) in MANUAL.read_text()


@pytest.mark.parametrize(("mypy", "warns"), [("2.1.0", True), ("2.2.0", False), ("2.6.0+dev.1f", True)])
def test_it_says_when_mypy_is_out_of_range(mypy, warns, capsys):
    plugin(mypy)
    assert (f"has not been tried with mypy {mypy}" in capsys.readouterr().err) == warns


def test_the_installed_versions_are_in_range(capsys):
    for package in SUPPORTED:
        warn_if_unsupported(package, version(package))
    assert not capsys.readouterr().err


def test_it_says_when_jaxtyping_is_out_of_range_and_laid_out_otherwise(tmp_path, capsys):
    (tmp_path / "jaxtyping-0.4.0.dist-info").mkdir()
    (tmp_path / "jaxtyping").mkdir()
    (tmp_path / "jaxtyping/__init__.py").touch()
    options, package = Options(), MypyFile([], [])
    options.mypy_path, package.path = [str(tmp_path)], str(tmp_path / "jaxtyping/__init__.py")
    internals.shadow_modules(options)
    assert "has not been tried with jaxtyping 0.4.0" in capsys.readouterr().err
    internals.warn_if_not_shadowed(package, options)
    assert "dtypes and shapes are not checked" in capsys.readouterr().err


def test_a_cache_cannot_name_other_code():
    assert codec.decode(codec.encode(("a", frozenset({1}), {"b": None}))) == (
        "a",
        frozenset({1}),
        {"b": None},
    )
    for name in ("os.system", "typedflow.mypy.internals.Path"):
        with pytest.raises(ValueError, match="no part of a contract"):
            codec.decode(json.dumps(["new", name, {}]))


@pytest.mark.parametrize(
    ("source", "warns"), [(b"x: Annotated[int, 1]", False), (b"x: Annotated[int, 1] $", True)]
)
def test_it_says_when_it_cannot_read_the_marks_of_a_module(source, warns, capsys):
    WrittenNotes(source, "newer.py")
    assert ("the marks in newer.py are not checked" in capsys.readouterr().err) == warns
