"""Where a loader stands, and the stored form of that."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from typedflow.schema.errors import ConfigError
from typedflow.schema.wording import quoted

VERSION = 1
_FORMAT = "typedflow.loader"


@dataclass
class Cursor:
    """The next batch to hand out."""

    epoch: int = 0
    batch: int = 0
    # Whether a pass has begun from here, which makes the next pass a new epoch.
    taken: bool = False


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
    if state.get("version") != VERSION:
        raise ConfigError(
            f"The loader state has version {state.get('version')!r}, and this typedflow reads version "
            f"{VERSION}. Load it with the typedflow that wrote it, or a newer one."
        )
    saved = state.get("settings")
    if not isinstance(saved, Mapping) or saved.keys() != settings.keys():
        raise _damaged(state, "settings")
    differences = [
        f"{name} was {saved[name]} and is now {value}"
        for name, value in settings.items()
        if saved[name] != value
    ]
    if differences:
        raise ConfigError(
            f"The state belongs to another loader: {'; '.join(differences)}. Build the loader as it was, "
            "or leave the state out and begin an epoch with set_epoch()."
        )
    cursor = Cursor(_count(state, "epoch"), _count(state, "batch"))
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
