"""Making half-typed YAML readable, with each word left on its line and in its column."""

import re
from collections.abc import Iterator

import yaml

from typedflow.schema.errors import ConfigError
from typedflow.specs.yaml_values import parse_document

_MOST_REPAIRS = 12
# The lines of one fault that a repair is tried on.
_MOST_SUSPECTS = 8
_CLOSING = {"[": "]", "{": "}"}
# A quote counts only at the start of a value.
_TOKEN = re.compile(r"""(?<![^\s\[{,])(?:"(?:[^"\\]|\\.)*("?)|'[^']*('?))|(?<!\S)#.*|[\[\]{}]""")


def repaired(lines: list[str], kept: int | None = None) -> str:
    """Brackets and quotes are closed and colons added. A line that stays wrong is emptied, unless `kept`."""
    suspects = _suspects(lines)
    for _ in range(_MOST_REPAIRS):
        if not suspects:
            break
        repairs = [(each, _suspects(each)) for each in _repairs(lines, suspects, kept)]
        # The first of those after which the text reads furthest.
        reach = [left[-1] if left else len(lines) + 1 for _, left in repairs]
        if not repairs or max(reach) < suspects[-1]:
            break
        lines, suspects = repairs[reach.index(max(reach))]
    return "\n".join(lines)


def _suspects(lines: list[str]) -> range:
    """The lines from the start of what is wrong to where that shows; none for a valid text."""
    try:
        parse_document("\n".join(lines))
    except yaml.MarkedYAMLError as error:
        marks = [min(each.line, len(lines) - 1) for each in (error.context_mark, error.problem_mark) if each]
        # A scalar runs on into the next line, and the fault shows only there.
        earlier = [at for at in range(min(marks)) if lines[at].strip()][-1:]
        return range(min([*marks, *earlier]), max(marks) + 1)
    except ConfigError as error:
        line = error.blame.line or 1
        return range(line - 1, line)
    except yaml.YAMLError:
        return range(len(lines))
    return range(0)


def _repairs(lines: list[str], suspects: range, kept: int | None) -> Iterator[list[str]]:
    written = [at for at in suspects if lines[at].strip()]
    if len(written) > _MOST_SUSPECTS:
        written[_MOST_SUSPECTS // 2 : -_MOST_SUSPECTS // 2] = []
    changes: list[tuple[int, str]] = []
    for at in written:
        code, ending = _code_and_ending(lines[: at + 1])
        if ending or ":" not in code:
            changes.append((at, code + (ending or ":")))
    changes += [(at, "") for at in reversed(written) if at != kept]
    return ([*lines[:at], line, *lines[at + 1 :]] for at, line in changes)


def _code_and_ending(lines: list[str]) -> tuple[str, str]:
    """The last line without its comment, and what closes the quote and the brackets that are open there."""
    closers: list[str] = []
    code = quote = ""
    for line in lines:
        code, quote = line, ""
        for token in _TOKEN.finditer(line):
            if token[0] in _CLOSING:
                closers.append(_CLOSING[token[0]])
            elif token[0] in _CLOSING.values():
                del closers[-1:]
            elif token[0].startswith("#"):
                code = line[: token.start()]
            elif not (token[1] or token[2]):
                quote = token[0][0]
    return code.rstrip(), quote + "".join(reversed(closers))
