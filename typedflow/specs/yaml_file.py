"""The one reader of YAML files. It gives plain data, or a ConfigError that names the file and the cause."""

import json
import os
import re
from collections.abc import Collection
from pathlib import Path

import yaml

from typedflow.schema.errors import Blame, ConfigError
from typedflow.specs.yaml_references import escaped, resolve_references
from typedflow.specs.yaml_values import TOO_DEEP, is_number, parse_document
from typedflow.support.files import HEAD_BYTES, placeholder_fault, user_path, write_text

MAX_FILE_BYTES = 1 << 20

_LINE_END = re.compile(r"\r\n?")
# An editor may send half of a surrogate pair, which the parser cannot encode.
_HALF_CHARACTER = re.compile("[\ud800-\udfff]")
# Text pasted from a web page has these. YAML would take them as part of a key, and so move it a level up.
_NO_BREAK_SPACES = re.compile(
    "(?:^-?|(?<=[:,]))[ \u00a0\u202f][- \u00a0\u202f]*|[\u00a0\u202f](?=#|$)", re.MULTILINE
)


def read_mapping(
    path: str | os.PathLike[str], foreign_keys: Collection[str] = (), text: str | None = None
) -> dict[str, object]:
    """The keys and values of a YAML file, with its aliases and `${...}` references filled in.

    Under `foreign_keys`, a reference that leads out of the file stays as text. A `text` takes the place
    of the file's own.
    """
    file = user_path(path)
    text = read_text(file) if text is None else normalized(text)
    try:
        document = parse_document(text)
        if document is None:
            raise ConfigError("the file is empty, apart from comments. Write its keys.")
        if not isinstance(document, dict):
            raise ConfigError("expected `key: value` lines, with a space after each colon.")
        return resolve_references(document, foreign_keys)
    except ConfigError as error:
        raise ConfigError._in_file(file, str(error), error.blame) from None
    except yaml.YAMLError as error:
        line, reason = _syntax_fault(error, text)
        raise ConfigError._in_file(file, reason, Blame(line=line)) from None


def read_text(file: Path) -> str:
    """The text of a YAML file, in whichever Unicode encoding it was saved."""
    try:
        with file.open("rb") as stream:
            content = stream.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise ConfigError._in_file(file, f"cannot be read ({error.strerror}). Check the path.") from None
    if len(content) > MAX_FILE_BYTES:
        raise ConfigError._in_file(
            file, f"larger than the limit of {MAX_FILE_BYTES:,} bytes for a YAML file."
        )
    if fault := placeholder_fault(content[:HEAD_BYTES]):
        raise ConfigError._in_file(file, fault)
    try:
        return normalized(content.decode(json.detect_encoding(content)))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        reason = f"line {line} is not UTF-8 text. Save the file as UTF-8."
        raise ConfigError._in_file(file, reason, Blame(line=line)) from None


def normalized(text: str) -> str:
    """With plain line ends and spaces. Lines and columns stay what they are in an editor."""
    text = _LINE_END.sub("\n", _HALF_CHARACTER.sub("\ufffd", text.lstrip("\ufeff")))
    return _NO_BREAK_SPACES.sub(lambda gap: re.sub("[^-]", " ", gap[0]), text)


def write_mapping(file: Path, mapping: dict[str, object], comment: str) -> None:
    """Write `mapping` so that `read_mapping` gives it back."""
    body = yaml.dump(
        mapping, Dumper=_Dumper, sort_keys=False, default_flow_style=None, allow_unicode=True, width=110
    )
    if len((text := f"# {comment}\n{body}").encode()) > MAX_FILE_BYTES:
        raise ConfigError(f"{file}: would pass the limit of {MAX_FILE_BYTES:,} bytes for a YAML file.")
    write_text(file, text)


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        """With an anchor, an edit of one entry would change others."""
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        style = '"' if is_number(text) or not text.isprintable() else None
        return self.represent_scalar("tag:yaml.org,2002:str", escaped(text), style)


_Dumper.add_representer(str, _Dumper.represent_text)


def _syntax_fault(error: yaml.YAMLError, text: str) -> tuple[int | None, str]:
    """Its line, and what is wrong there."""
    if not isinstance(error, yaml.MarkedYAMLError) or error.problem_mark is None:
        return None, "the file holds control characters, so it is not YAML text. Check the path."
    lines = [*text.split("\n"), ""]
    number = error.problem_mark.line + 1
    line = lines[number - 1]
    if "nesting depth" in str(error.problem):
        return number, f"line {number}: {TOO_DEEP}"
    if line.startswith("```"):
        return number, f"line {number} is a Markdown code fence. Remove the ``` lines."
    if re.match(r"[ -]*\t", line):
        return number, f"line {number} is indented with a tab. YAML allows only spaces there."
    if error.problem_mark.index >= len(text.rstrip()):
        start = (error.context_mark or error.problem_mark).line + 1
        return start, (
            f"the file ends in the middle of what line {start} starts. Is it cut, or a bracket left open?"
        )
    if "\\" in line and '"' in line:
        fix = "Put text that has backslashes in single quotes."
    elif re.search(r"[*]|\$\{", line):
        fix = "Put patterns and `${...}` in quotes."
    else:
        fix = "Check the indentation, colons, quotes and brackets on this line and the one before."
    return number, f"line {number} is not valid YAML ({error.problem}). {fix}"
