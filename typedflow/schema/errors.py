"""Every error that typedflow raises. Each holds only plain data, so it survives pickling."""

import json
import re
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, Self

from typedflow.schema.wording import nearest

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


class TypedflowWarning(UserWarning):
    """The result is right, but there is something that you may want to know about it.

    Whatever would make a result wrong is an error, and never this warning.
    """


def _escaped(text: str) -> str:
    """Names of files and cases may hold characters that would break a line or steer a terminal."""
    return _CONTROL.sub(lambda found: json.dumps(found[0])[1:-1], text)


def warn(message: str) -> None:
    """Warn at the nearest line of the user's own code."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == "typedflow":
        frame, level = frame.f_back, level + 1
    warnings.warn("\n".join(map(_escaped, message.split("\n"))), TypedflowWarning, stacklevel=level)


class Blame(NamedTuple):
    """Where in a config a fault is written, as far as that is known."""

    # The keys and list positions that lead to it from the top of its file.
    keys: tuple[str, ...] = ()
    # The name that is at fault there or further down, and the one that was probably meant.
    word: str | None = None
    nearest: str | None = None
    file: Path | None = None
    # Counted from 1, for a fault in the YAML itself, to which no keys lead.
    line: int | None = None
    # The keys under which a config names that file, if it is not the config itself.
    named_under: tuple[str, ...] = ()
    # The message, less the names of these files. It is empty where the message names none.
    reason: str = ""


class TypedflowError(Exception):
    """The base of all errors that typedflow raises. Each survives pickling.

    An exception from your own stage is not wrapped in one. It keeps its class, and gains a note with the
    stage's path, the item, the epoch and the seed. Only `StopIteration` becomes a `TypedflowError`, since it
    would end an epoch early.
    """

    blame = Blame()

    def _at(
        self, *keys: str, word: str | None = None, among: Iterable[str] = (), line: int | None = None
    ) -> Self:
        """This error, blamed on a place. `word` may be a misspelling of one `among` these."""
        meant = None if word is None else nearest(word, among)
        self.blame = Blame(keys, word, meant, line=line)
        return self


@contextmanager
def blaming_under(*keys: str) -> Iterator[None]:
    """The faults of the block lie under these keys."""
    try:
        yield
    except TypedflowError as error:
        error.blame = error.blame._replace(keys=(*keys, *error.blame.keys))
        raise


class ConfigError(TypedflowError, ValueError):
    """A config file or a constructor's argument is wrong.

    Its attribute `blame` holds the place as data: the `file`, and the `keys` that lead to the fault in it.
    """

    @classmethod
    def _in_file(cls, file: Path, reason: str, blame: Blame = Blame()) -> Self:  # noqa: B008 (a tuple)
        error = cls(f"{file}: {reason}")
        error.blame = blame if blame.file else blame._replace(file=file, reason=reason)
        return error


class DataError(TypedflowError):
    """A file is missing, unreadable, or holds something other than what was declared.

    Control characters in `args` are escaped, since the message may quote any file's name.
    """

    key: str | None = None
    """The key of a sample that could not be read, if it is known."""

    def __init__(self, *args: object) -> None:
        super().__init__(*(_escaped(each) if isinstance(each, str) else each for each in args))


class CheckError(TypedflowError, ValueError):
    """A value is not what its edge declares, or a stage cannot work with it.

    Outside debug mode, keys, dtypes and shapes are checked only where an item enters through `source` or a
    `MultiStagePipeline`, and not inside containers. The class of a stage's output is checked on every edge.
    """

    code: str | None = None
    """The kind of fault, such as `"typedflow-shape"`, where a check of declared types found it."""


class ExtrapolationError(CheckError):
    """A case lies far outside those that a model was trained on. `extrapolate=True` predicts it."""


class MissingExtraError(TypedflowError, ImportError):
    """An optional dependency is not installed. The message has the command that installs it."""


class LimitError(TypedflowError):
    """A job is larger than one of the limits that the manual lists."""


class WiringError(TypedflowError):
    """A pipeline is wired wrongly. It is raised when the pipeline is built, before any data is read."""

    code = "typedflow-graph"
    """The error code under which mypy reports the same mistake."""
    # The position of the guilty entry in a DAG's dict, or among the stages of a multi-stage pipeline.
    wire: int | None = None


class TypeMismatchException(WiringError):
    """What an edge carries does not fit what its consumer wants.

    Args:
        message: The stages, the key, what came and what was wanted, and the likely fix.
        code: The error code of the same mistake in mypy, such as "typedflow-shape".
    """

    def __init__(self, message: str, code: str = "typedflow-type") -> None:
        super().__init__(message)
        self.code = code


class KeyOverlapError(TypeMismatchException, ValueError):
    """Two collators emit one key."""

    @classmethod
    def of(cls, key: str) -> "KeyOverlapError":
        return cls(
            f"Key '{key}' already exists in batch. Collators must not overlap in keys.", "typedflow-key"
        )


class UnknownPortError(WiringError, KeyError):
    """A stage has no output of that name."""

    code = "typedflow-port"

    def __str__(self) -> str:
        # KeyError would put quotes around the whole sentence.
        return str(self.args[0])


class InvalidDAGException(WiringError):
    """The dict of a DAG is not of the form `destination: dependency`."""


class DuplicateNameException(WiringError):
    """Two stages or two outputs of a DAG share a name."""


class BadTopologyException(WiringError):
    """A DAG has a cycle."""


class NotConnectedException(WiringError):
    """A stage of a DAG is fed by nothing, or feeds nothing."""


class BadInputOrOutputException(WiringError):
    """A DAG has no input, inputs of different types, or no output."""


class InvalidDictionaryOutput(WiringError):
    """`Output()` was given a single stream, or `Output(name)` several."""


class InvalidTransformOutputException(CheckError):
    """A stage returned something other than what it declares."""


class InvalidStatisticsException(TypedflowError):
    """A stage reported something that is not a list of statistics."""


class InvalidTypeSignatureError(TypedflowError, TypeError):
    """A stage's types are missing or malformed: a signature, a shape, a mark or a key effect."""


class MergeStatisticsError(TypedflowError):
    """Two statistics cannot be merged, since they differ in class, name or buckets."""
