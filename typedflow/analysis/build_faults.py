"""What building a pipeline finds, and where a config's share of that is written."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from typedflow.analysis.findings import CONFIG, UNVERIFIED, Finding
from typedflow.pictures.labels import printable
from typedflow.schema.errors import Blame, ConfigError, TypedflowError, WiringError
from typedflow.schema.trace import Trace


class BuildFault(NamedTuple):
    code: str
    message: str
    blame: Blame = Blame()

    def finding(self, config: Path) -> Finding:
        """The fault on its line: in the config, or in a data spec or statistics file that it names."""
        blame = self.blame
        line, column = _line_and_column(blame.file or config, blame)
        if line is None and blame.named_under:
            place = _line_and_column(config, Blame(blame.named_under))
            return Finding(self.code, f"{blame.file}: {self.message}", config, *place)
        return Finding(self.code, self.message, blame.file or config, line, column)


def config_fault(error: TypedflowError) -> BuildFault:
    code = error.code if isinstance(error, WiringError) else CONFIG
    return BuildFault(code, error.blame.reason or str(error), error.blame)


def unverified_edges(trace: Trace, blame_at: Callable[[int], Blame] | None = None) -> Iterator[BuildFault]:
    """`blame_at` gives the place of the stage at a position in the outermost composite."""
    yield from _unverified(trace, Blame())
    for position, child in enumerate(trace.children().values()):
        for inner in filter(lambda each: each.unverified, child.walk()):
            yield from _unverified(inner, blame_at(position) if blame_at else Blame())


def _unverified(trace: Trace, blame: Blame) -> Iterator[BuildFault]:
    if trace.unverified:
        edge, (first, *others) = trace.edge, trace.unverified
        where = edge.where if edge.path else f"{edge.target} -> output"
        yield BuildFault(
            UNVERIFIED, "\n".join(map(printable, [f"{where}: not verified: {first}", *others])), blame
        )


def _line_and_column(file: Path, blame: Blame) -> tuple[int | None, int | None]:
    # A check of a pipeline in Python does without pydantic.
    from typedflow.specs.yaml_file import read_text
    from typedflow.specs.yaml_words import blamed_word, words_in

    try:
        word = None if blame.line else blamed_word(words_in(read_text(file)), blame)
    except ConfigError:
        word = None
    return (word.start[0] + 1, word.start[1] + 1) if word else (blame.line, None)
