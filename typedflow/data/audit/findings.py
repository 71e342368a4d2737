"""What an audit found, as text and as JSON."""

import json
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Literal, TypeAlias

import yaml
from pydantic import TypeAdapter, ValidationError

from typedflow.data.config.splits import Patterns
from typedflow.data.names import CaseNames
from typedflow.pictures.labels import printable
from typedflow.schema.wording import counted, listed
from typedflow.specs.yaml_references import escaped
from typedflow.support.files import is_unicode
from typedflow.support.tables import columns

# Causes come before what may follow from them, which is the order of a case's findings.
FindingKind: TypeAlias = Literal[
    "unreadable",
    "non-finite",
    "ended-early",
    "too-short",
    "duplicate",
    "overlap",
    "time-steps",
    "shape",
    "isolated",
    "frozen",
    "constant",
    "blow-up",
    "scale",
    "axes",
    "sign",
    "offset",
    "missing",
    "mismatch",
    "out-of-range",
]

JSON_VERSION = 1
_MOST_LINES = 40
_PATTERNS = TypeAdapter[tuple[str, ...]](Patterns)


@dataclass(frozen=True)
class CaseFinding:
    """One way in which a case is not like the others."""

    case: str
    key: str | None
    """None where it is about the case as a whole."""
    kind: FindingKind
    message: str
    step: int | None = None
    """In a trajectory, the time step at which the fault begins, counted from 0."""


@dataclass(frozen=True)
class Audit:
    """What `audit` found. As text, it is what `typedflow audit` prints."""

    findings: list[CaseFinding]
    """Each has `case`, `key` or None, `kind`, `message`, and a time `step` or None."""
    cases: int
    """How many cases were read."""
    exclude: list[str]
    """For `dataset.exclude`: its present patterns, and one for each case that should be left out.

    Of two copies that is the held-out one, or else the later one. A case that is only out of range stays.
    """
    advice: list[str]
    """Sentences on the cases that have a finding and are not in `exclude`."""

    @property
    def suspects(self) -> list[str]:
        """The cases that have a finding."""
        return list(dict.fromkeys(each.case for each in self.findings))

    def to_json(self) -> str:
        """What `--format json` prints."""
        findings = [
            {name: value for name, value in asdict(each).items() if name != "step" or value is not None}
            for each in self.findings
        ]
        return json.dumps({"version": JSON_VERSION, "findings": findings}, indent=2)

    def __str__(self) -> str:
        if not self.findings:
            return self.summary
        rows = [(each.case, each.key or "", each.kind, each.message) for each in self.findings[:_MOST_LINES]]
        lines = columns([("case", "key", "kind", "why"), *([*map(printable, row)] for row in rows)], "<<<<")
        if more := len(self.findings) - len(rows):
            lines.append(f"and {more:,} more, which --format json lists")
        lines += ["", self.summary, *map(printable, self.advice)]
        if self.exclude:
            lines += ['Repair the bad cases, or leave them out with this line under "dataset":', ""]
            lines.append(f"  {self.exclusion}")
        return "\n".join(lines)

    @property
    def summary(self) -> str:
        """How many findings and cases there are, in a sentence."""
        cases = counted(self.cases, "case")
        if not self.findings:
            return f"No finding in {cases}."
        return f"{counted(len(self.findings), 'finding')} in {len(self.suspects)} of {cases}."

    @property
    def exclusion(self) -> str:
        """`exclude` as one line of YAML, which suits any indentation, in ASCII, which suits any terminal."""
        patterns = list(map(escaped, self.exclude))
        names = yaml.safe_dump(patterns, default_style='"', default_flow_style=True, width=math.inf)
        return f"exclude: {names.strip()}"


def exclusions(cases: Iterable[str], names: Sequence[str]) -> tuple[list[str], list[str]]:
    """A pattern for each of `cases` that matches no other of `names`, and advice on any that has none."""
    known, patterns, nameless = CaseNames(names), [], []
    for case in cases:
        # A pattern cannot hold a backslash, or a byte that is no UTF-8, but a class can match one.
        masked = re.sub(r"[*?\[]", r"[\g<0>]", case).replace("\\", "[!\x01-[^-\U0010ffff]")
        masked = "".join(each if is_unicode(each) else "?" for each in masked)
        if exact := next((each for each in (case, masked) if _matches(known, each) == [case]), None):
            patterns.append(exact)
        else:
            nameless.append(case)
    return patterns, [f"No pattern matches only {listed(nameless)}. Rename or move it."] * bool(nameless)


def _matches(names: CaseNames, pattern: str) -> list[str]:
    try:
        return names.matching(_PATTERNS.validate_python([pattern])[0]) if is_unicode(pattern) else []
    except ValidationError:
        return []
