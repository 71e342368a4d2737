"""Where a loader stands, and the stored form of that."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from typedflow.schema.errors import ConfigError
from typedflow.schema.wording import quoted
from typedflow.support.numbers import whole_number

VERSION = 2
_FORMAT = "typedflow.loader"
# The settings that are stored as digests, and the words for a change in each.
_DIGESTS = {
    "cases": "the data set now has other cases, or has them in another order",
    "case_weights": "the case_weights have changed",
}


@dataclass
class Cursor:
    """The next batch to hand out."""

    epoch: int = 0
    batch: int = 0
    # Whether a pass has begun from here, which makes the next pass a new epoch.
    taken: bool = False
    # Whether it comes from a saved state, and whether that had no batch left in its epoch.
    restored: bool = False
    finished: bool = False


class Epochs:
    """A loader's cursor, as its user and a trainer move it."""

    def __init__(self) -> None:
        self.cursor = Cursor()
        # The trainer's count of epochs is this far ahead of the loader's.
        self._lead = 0
        self._told: int | None = None

    def choose(self, epoch: int) -> None:
        if self.cursor.taken or self.cursor.epoch != epoch:
            self.cursor = Cursor(epoch)

    def restore(self, cursor: Cursor) -> None:
        self.cursor, self._told = cursor, None

    def follow(self, epoch: int) -> None:
        """Follow a trainer's count, but go on from a restored state whatever that count is.

        Lightning counts an epoch that `max_steps` cut short as done, and yet resumes inside it.
        """
        epoch, cursor = whole_number("epoch", epoch), self.cursor
        if cursor.restored and not cursor.taken:
            passed_over = cursor.batch > 0 and self._told not in (None, epoch)
            if passed_over or (cursor.finished and epoch > cursor.epoch):
                self.cursor = Cursor(cursor.epoch + 1, restored=True)
            self._lead = epoch - self.cursor.epoch
        else:
            self.choose(max(0, epoch - self._lead))
        self._told = epoch


def stored(cursor: Cursor, drawn_seed: int | None, settings: Mapping[str, object]) -> dict[str, Any]:
    return {
        "format": _FORMAT,
        "version": VERSION,
        "epoch": cursor.epoch,
        "batch": cursor.batch,
        "drawn_seed": drawn_seed,
        "settings": dict(settings),
    }


def restored(state: object, settings: Mapping[str, object], most_steps: int) -> tuple[Cursor, int | None]:
    """The cursor and the drawn seed of a state that was stored under these settings."""
    if not isinstance(state, Mapping) or state.get("format") != _FORMAT:
        raise ConfigError("This is not the state of a Loader. Pass what Loader.state_dict() returned.")
    if state.get("version") not in (1, VERSION):
        raise ConfigError(
            f"The loader state has version {state.get('version')!r}, and this typedflow reads versions "
            f"up to {VERSION}. Load it with the typedflow that wrote it, or a newer one."
        )
    saved = state.get("settings")
    if isinstance(saved, Mapping) and state["version"] == 1:
        saved = {**saved, "case_weights": None, "cases": None}
    if not isinstance(saved, Mapping) or saved.keys() != settings.keys():
        raise _damaged(state, "settings")
    differences = [
        _DIGESTS.get(name) or f"{name} was {saved[name]} and is now {value}"
        for name, value in settings.items()
        # A data set that does not name its cases is taken as it is.
        if saved[name] != value and not (name == "cases" and None in (saved[name], value))
    ]
    if differences:
        raise ConfigError(
            f"The state belongs to another loader: {'; '.join(differences)}. Build the loader as it was, "
            "or leave the state out and begin an epoch with set_epoch()."
        )
    batch = _count(state, "batch")
    cursor = Cursor(_count(state, "epoch"), batch, restored=True, finished=batch == most_steps)
    if cursor.batch > most_steps:
        raise _damaged(state, "batch")
    return cursor, None if state.get("drawn_seed", "") is None else _count(state, "drawn_seed")


def _count(state: Mapping[str, object], key: str) -> int:
    value = state.get(key)
    if type(value) is not int or value < 0:
        raise _damaged(state, key)
    return value


def _damaged(state: Mapping[str, object], key: str) -> ConfigError:
    found = f"cannot be {state[key]!r}" if key in state else "is missing"
    return ConfigError(
        f"The loader state is damaged: {quoted(key)} {found}. Pass what state_dict() returned, unchanged."
    )
