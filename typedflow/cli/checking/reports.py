"""Findings as text, JSON and GitHub annotations."""

import enum
import json
from collections import Counter
from collections.abc import Collection
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from typedflow.analysis.findings import RUN, RUN_WARNING, UNVERIFIED, Finding, short_path
from typedflow.pictures.labels import printable
from typedflow.schema.wording import counted

JSON_VERSION = 1

_NOTHING_RUN = Finding(RUN, "nothing was run: --run needs a pipeline config, module:name or file.py:name")
_GITHUB_MESSAGE = {"%": "%25", "\r": "%0D", "\n": "%0A"}
_GITHUB_PROPERTY = {**_GITHUB_MESSAGE, ":": "%3A", ",": "%2C"}


class ReportFormat(enum.StrEnum):
    TEXT = "text"
    JSON = "json"
    GITHUB = "github"


@dataclass
class Outcome:
    """What a check has found, and in how many things."""

    findings: list[Finding] = field(default_factory=list)
    files: int = 0
    # Data specs count as configs.
    configs: int = 0
    pipelines: int = 0
    # The pipelines that were run, those of configs included.
    run: int = 0


class CheckReport:
    def __init__(self, outcome: Outcome, strict: bool, is_run: bool, ignored: Collection[str] = ()) -> None:
        findings = [each for each in outcome.findings if each.code not in ignored]
        self._findings = list(dict.fromkeys(_as_reported(each, strict) for each in findings))
        if is_run and not outcome.run and all(each.severity != "error" for each in self._findings):
            self._findings.append(_NOTHING_RUN)
        self._outcome, self._is_run = outcome, is_run
        kinds = Counter(each.code if each.code == UNVERIFIED else each.severity for each in self._findings)
        self._errors, self._unverified = kinds["error"], kinds[UNVERIFIED]
        self.passed = all(each.severity != "error" for each in self._findings)

    def written_as(self, format_: ReportFormat) -> str:
        if format_ is ReportFormat.JSON:
            return self._json()
        write = _annotation if format_ is ReportFormat.GITHUB else _text
        return "\n".join([*map(write, self._findings), self._summary()])

    def findings_as_text(self) -> str:
        return "\n".join(map(_text, self._findings))

    def _json(self) -> str:
        document = {
            "version": JSON_VERSION,
            "passed": self.passed,
            "errors": self._errors,
            "unverified": self._unverified,
            "checked": {key: count for key, count in vars(self._outcome).items() if key != "findings"},
            "findings": [asdict(each) for each in self._findings],
        }
        return json.dumps(document, indent=2, default=Path.as_posix)

    def _summary(self) -> str:
        found = f"{counted(self._errors, 'error')} and {counted(self._unverified, 'unverified edge')}"
        hint = " --strict fails on unverified edges." if self._unverified and not self._errors else ""
        return f"{'Passed' if self.passed else 'Failed'}: {found}{self._checked()}.{hint}"

    def _checked(self) -> str:
        outcome = self._outcome
        counts = {"file": outcome.files, "config": outcome.configs, "pipeline": outcome.pipelines}
        if not (parts := [counted(count, noun) for noun, count in counts.items() if count]):
            return "; nothing was checked"
        run = f"; {outcome.run} {'was' if outcome.run == 1 else 'were'} run" if self._is_run else ""
        return f" in {' and '.join(filter(None, [', '.join(parts[:-1]), parts[-1]]))}{run}"


def _as_reported(finding: Finding, strict: bool) -> Finding:
    if finding.code in (UNVERIFIED, RUN_WARNING):
        finding = replace(finding, severity="error" if strict else "warning")
    return replace(finding, file=finding.file and short_path(finding.file))


def _text(finding: Finding) -> str:
    place = ":".join(
        str(part) for part in (finding.file or "typedflow", finding.line, finding.column) if part
    )
    headline, *details = finding.message.split("\n")
    # With the bar, no line starts with a user's text, which a CI runner could take for a command.
    lines = [
        f"{place}: {finding.severity}: {headline}  [{finding.code}]",
        *(f"  | {line}" for line in details),
    ]
    return "\n".join(map(printable, lines))


def _annotation(finding: Finding) -> str:
    file = finding.file and finding.file.as_posix()
    properties = {"file": file, "line": finding.line, "col": finding.column, "title": finding.code}
    given = ",".join(
        f"{key}={_escaped(str(value), _GITHUB_PROPERTY)}" for key, value in properties.items() if value
    )
    level = "notice" if finding.severity == "note" else finding.severity
    return f"::{level} {given}::{_escaped(finding.message, _GITHUB_MESSAGE)}"


def _escaped(text: str, escapes: dict[str, str]) -> str:
    return printable(text.translate(str.maketrans(escapes)))
