"""Where a loader stands, and the stored form of that."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any, Protocol, TypeGuard, runtime_checkable

from typedflow.migrations import upgrade_loader_state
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


@runtime_checkable
class Stateful(Protocol):
    """A stage such as the aero pipeline, which refuses the state of one that gave other values."""

    def state_dict(self) -> Mapping[str, Any]: ...

    def load_state_dict(self, state: Mapping[str, Any], /) -> None: ...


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


class Interruption(Enum):
    """Where a trainer goes on from its checkpoint."""

    BETWEEN_STEPS = auto()
    # The last batch that was handed out has not been trained on.
    IN_A_STEP = auto()
    BEFORE_AN_EPOCH = auto()
    # The epoch has had all its steps, yet the trainer runs it once more, and would train on a batch.
    IN_A_SPENT_EPOCH = auto()


class Epochs:
    """A loader's cursor, as its user and a trainer move it, and the seed that it drew if it had none."""

    def __init__(self) -> None:
        self.cursor = Cursor()
        self.drawn_seed: int | None = None
        # The trainer's count of epochs is this far ahead of the loader's.
        self._lead = 0
        # The epoch that the trainer last announced.
        self._told: int | None = None

    def choose(self, epoch: int) -> None:
        if self.cursor.taken or self.cursor.epoch != epoch:
            self.cursor = Cursor(epoch)

    def restore(self, cursor: Cursor) -> None:
        self.cursor, self._told = cursor, None

    def take_over(self, earlier: "Epochs") -> None:
        """Go on where `earlier` stood, whose loader a trainer has replaced with this one."""
        if not self.cursor.restored or self.cursor.taken:
            self.cursor, self._lead, self._told = replace(earlier.cursor), earlier._lead, earlier._told
        if self.drawn_seed is None:
            self.drawn_seed = earlier.drawn_seed

    def align(self, interruption: Interruption, most_steps: int) -> None:
        """Move a restored cursor to where the trainer goes on, which may end its epochs early."""
        if not self.cursor.restored or self.cursor.taken:
            return
        epoch, batch = self.cursor.epoch, self.cursor.batch
        if interruption is Interruption.IN_A_STEP:
            batch = max(0, batch - 1)
        elif interruption is Interruption.BEFORE_AN_EPOCH:
            epoch, batch = epoch + (batch > 0), 0
        elif interruption is Interruption.IN_A_SPENT_EPOCH:
            epoch, batch = max(0, epoch - (batch == 0)), most_steps
        self.cursor = Cursor(epoch, batch, restored=True)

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


def make_state(
    cursor: Cursor, drawn_seed: int | None, settings: Mapping[str, object], stages: Sequence[Stateful]
) -> dict[str, Any]:
    return {
        "format": _FORMAT,
        "version": VERSION,
        "epoch": cursor.epoch,
        "batch": cursor.batch,
        "drawn_seed": drawn_seed,
        "settings": dict(settings),
        **({"stages": [stage.state_dict() for stage in stages]} if stages else {}),
    }


def read_state(state: object, settings: Mapping[str, object], most_steps: int) -> tuple[Cursor, int | None]:
    """The cursor and the drawn seed of a state that was stored under these settings."""
    if not _is_state(state):
        raise ConfigError("This is not the state of a Loader. Pass what Loader.state_dict() returned.")
    state = upgrade_loader_state(state)
    if state.get("version") != VERSION:
        raise ConfigError(
            f"The loader state has version {state.get('version')!r}, and this typedflow reads versions "
            f"up to {VERSION}. Load it with the typedflow that wrote it, or a newer one."
        )
    saved = state.get("settings")
    if not isinstance(saved, Mapping) or saved.keys() != settings.keys():
        raise _damaged(state, "settings")
    if settings["equal_steps"] and not settings["drop_last"]:
        # Equal steps then only add cases at an epoch's end, so a run may take them up on resuming.
        saved = {**saved, "equal_steps": True}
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


def load_stages(state: object, stages: Sequence[Stateful]) -> None:
    """Give each stage its part of a loader's state, without comparing the loader's own settings."""
    if not _is_state(state) or "stages" not in state:
        return
    if not isinstance(saved := state["stages"], list):
        raise _damaged(state, "stages")
    if len(saved) != len(stages):
        raise ConfigError(
            f"The state belongs to a loader with another pipeline: {len(saved)} of its stages had a state, "
            f"and now {len(stages)} have. Build it as it was, or leave the state out."
        )
    for stage, each in zip(stages, saved, strict=True):
        stage.load_state_dict(each)


def drawn_seed_in(state: object) -> int | None:
    """The seed that a saved loader drew, whatever its settings. None if `state` is no loader's state."""
    seed = state.get("drawn_seed") if _is_state(state) else None
    return seed if type(seed) is int else None


def _is_state(value: object) -> TypeGuard[Mapping[str, Any]]:
    return isinstance(value, Mapping) and value.get("format") == _FORMAT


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
