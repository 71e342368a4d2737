import math

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from typedflow.schema.errors import ConfigError
from typedflow.specs.yaml_file import read_mapping, write_mapping

CLEAN = "name: café\nsizes:\n  small: 1\n  large: [2, 3]\n"


@pytest.fixture
def read(tmp_path):
    def written(content):
        file = tmp_path / "my cönfig.yaml"
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_mapping(file)

    return written


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        *(CLEAN.encode(code) for code in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")),
        ("\ufeff" + CLEAN).encode("utf-16-be"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "  # a comment\n\n"),
        CLEAN.replace("\n", " \t\n"),
        CLEAN.replace(" ", "\u00a0"),
        CLEAN.rstrip(),
        f"%YAML 1.1\n---\n{CLEAN}...\n",
        f"---\n{CLEAN}---\n",
        '{"name": "caf\\u00e9", "sizes": {"small": 1, "large": [2, 3]}}',
    ],
)
def test_ways_of_saving_give_one_result(read, content):
    assert read(content) == {"name": "café", "sizes": {"small": 1, "large": [2, 3]}}


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1e-5", 1e-5),
        ("-1.5E3", -1500.0),
        (".5", 0.5),
        ("16_384", 16384),
        ("+3", 3),
        ("-.inf", -math.inf),
        ('"12"', "12"),
        ("010", "010"),
        ("1:30", "1:30"),
        ("2024-01-02", "2024-01-02"),
        ("no", "no"),
        ("True", True),
        ("~", None),
        ("~/cases", "~/cases"),
    ],
)
def test_scalars(read, text, value):
    found = read(f"key: {text}")["key"]
    assert (found, type(found)) == (value, type(value))


def test_keys_stay_as_written(read):
    assert list(read("on: 1\n1.50: 2\nnull: 3")) == ["on", "1.50", "null"]


def test_anchors_and_merges(read):
    found = read("a: &a {x: 1, y: 2}\nb: {y: 3, <<: *a}\nc: {<<: [{x: 0}, *a], y: 4}\nd: *a")
    assert found == {
        "a": {"x": 1, "y": 2},
        "b": {"x": 1, "y": 3},
        "c": {"x": 0, "y": 4},
        "d": {"x": 1, "y": 2},
    }
    assert found["a"] is not found["d"]


def test_references(read, monkeypatch):
    monkeypatch.setenv("CASES", "/data")
    found = read(
        "a:\n  n: 4\n  m: ${.n}\n  list: [7]\nb: ${a.m}\nc: run_${a.list[0]}\n"
        "d: ${oc.env:CASES}/cars\ne: ${oc.env:NOT_SET_AT_ALL,here}\nf: \\${kept}"
    )
    assert [found[key] for key in "bcdef"] == [4, "run_7", "/data/cars", "here", "${kept}"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("a: 1\nb: 2\na: 3", 'line 3: key "a" is given twice, first on line 1'),
        ("a: {b: 1, 'b': 1}", 'key "b" is given twice'),
        ("a:\n\tb: 1", "line 2 is indented with a tab"),
        ("a:\n  b: 1\n\tc: 1", "line 3 is indented with a tab"),
        ("```yaml\na: 1\n```", "line 1 is a Markdown code fence"),
        ("a: ${trainer.seed}", 'a: cannot resolve "${trainer.seed}"'),
        ("seed: 1\na: ${sead}", 'Did you mean "seed"?'),
        ("a: ${oc.env:NOT_SET_AT_ALL}", "NOT_SET_AT_ALL is not set"),
        ("a: ${eval:1+1}", "Only ${some.key}"),
        ("a: ${b", "cannot resolve"),
        ("a: ${}", "names no key"),
        ("a: ${b}\nb: ${a}", "refers to itself"),
        ("a: &a [*a]", "no finished anchor"),
        ("a: *.vtp", "in quotes"),
        ('a: "C:\\Users"', "single quotes"),
        ("a: !!python/object/apply:os.getcwd []", "tags"),
        ("a: !include other.yaml", "tags"),
        ("", "empty"),
        ("# nothing\n", "empty"),
        ("a: 1\nb: [1, 2", "what line 2 starts"),
        ('a: "cut', "Is it cut"),
        ("a:1", "a space after each colon"),
        ("- a", "`key: value`"),
        ("[a]: 1", "a key must be a name"),
        ("<<: 1", "merges mappings only"),
        ("a: 1\n---\nb: 2", "second document"),
        ("a: 1\n  b: 2", "line 2 is not valid YAML"),
        ("a: 1\nb: café".encode("cp1252"), "line 2 is not UTF-8"),
        ("a: 1\nb: \0\0\0", "control characters"),
        ("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n", "git lfs pull"),
    ],
)
def test_faults_name_the_file_and_the_cause(read, content, cause):
    with pytest.raises(ConfigError, match="my cönfig") as raised:
        read(content)
    assert cause in str(raised.value)


def test_a_missing_file_and_a_folder(tmp_path):
    for path in (tmp_path / "absent.yaml", tmp_path):
        with pytest.raises(ConfigError, match="cannot be read"):
            read_mapping(path)


def test_a_path_under_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "a.yaml").write_text("a: 1")
    assert read_mapping("~/a.yaml") == {"a": 1}


def test_a_tilde_that_names_no_user_is_part_of_the_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "~draft.yaml").write_text("a: 1")
    assert read_mapping("~draft.yaml") == {"a": 1}


def test_a_long_list_of_cases_is_within_the_limits(read):
    names = [f"param0/{number:032x}_" for number in range(20_000)]
    assert read("cases:\n" + "".join(f"- {name}\n" for name in names)) == {"cases": names}


TEXT = st.text(max_size=8) | st.sampled_from(["1e5", "${a}", "\\${a}", "no", "010", "1_0", "a: b", "~"])


@given(st.dictionaries(TEXT, TEXT | st.lists(st.floats(allow_nan=False) | st.integers()), min_size=1))
def test_what_is_written_is_read_back(tmp_path_factory, mapping):
    file = tmp_path_factory.mktemp("yaml") / "written.yaml"
    write_mapping(file, mapping, "a comment")
    assert read_mapping(file) == mapping


def test_other_readers_take_written_numbers_as_numbers(tmp_path):
    write_mapping(tmp_path / "a.yaml", {"a": [1e-5, 1e20]}, "a comment")
    assert yaml.safe_load((tmp_path / "a.yaml").read_text()) == {"a": [1e-5, 1e20]}
