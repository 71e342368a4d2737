"""Completion: a marker is written at the cursor, and the place at which YAML reads it decides."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from typedflow.aero.config.counts import count_keys
from typedflow.aero.config.steps import SECTIONS
from typedflow.data.config.axes import RESERVED, SPACE
from typedflow.data.config.statistics import delta_stem, moment_keys
from typedflow.lsp.answers import Completable, Completion, Position, Span
from typedflow.lsp.configs.exchange import OwnSteps
from typedflow.lsp.configs.half_typed import HalfTypedConfig
from typedflow.lsp.configs.repair import repaired
from typedflow.lsp.configs.settings import Settings, choices, description
from typedflow.lsp.configs.stand_ins import stand_in
from typedflow.schema.messages import show
from typedflow.schema.nodes import BOOKKEEPING
from typedflow.specs.fields import scalable_keys, weight_keys
from typedflow.specs.forms import NameKind
from typedflow.specs.yaml_file import normalized
from typedflow.specs.yaml_words import Word, words_in

_MARKER = "typedflow__cursor"
_WORD = re.compile(r"""[^\s,:\[\]{}"'#]+""")
_NEEDS_NO_QUOTES = re.compile(r"(?!null$)[^\W\d][\w./-]*", re.IGNORECASE)


def completable_at(path: Path, text: str, position: Position, steps: OwnSteps) -> Completable | None:
    lines, (row, column) = normalized(text).split("\n"), position
    if not 0 <= row < len(lines):
        return None
    line = lines[row].ljust(column)
    spans = (each.span() for each in _WORD.finditer(line))
    start, end = next((span for span in spans if span[0] <= column <= span[1]), (column, column))
    before, after = line[:start], line[end:]
    if line[start:end] == "-":
        return None
    quote = before[-1] if before.endswith(("'", '"')) else ""
    marked = _MARKER + (quote if quote not in after else "") + after
    if not before.removesuffix(quote).strip() and not marked.removeprefix(_MARKER + quote).strip():
        # Alone on its line, it would be read as a value of the key above.
        marked = marked.rstrip() + ":"
    words = words_in(repaired([*lines[:row], before + marked, *lines[row + 1 :]], kept=row))
    cursor = next((each for each in words if _MARKER in each.text and each.keys), None)
    if cursor is None:
        return None
    place = _Place(HalfTypedConfig(path, repaired(lines), steps), words, cursor, steps)
    # What follows a key, unless the text has it already.
    colon = ": " if place.cursor.is_key and not quote and not after.lstrip().startswith(":") else ""
    completions = tuple(_as_written(each, bool(quote), colon) for each in place.completions())
    return Completable(Span(Position(row, start), Position(row, end)), completions) if completions else None


def _as_written(completion: Completion, in_quotes: bool, colon: str) -> Completion:
    label = completion.label
    if in_quotes:
        return completion._replace(text=None)
    text = completion.text or (label if _NEEDS_NO_QUOTES.fullmatch(label) else json.dumps(label)) + colon
    return completion._replace(text=None if text == label else text)


class _Place:
    def __init__(self, config: HalfTypedConfig, words: Sequence[Word], cursor: Word, steps: OwnSteps) -> None:
        self._config, self._words = config, words
        stages = config.stand_ins if cursor.keys[0] in SECTIONS else []
        self._settings = Settings(stages, words, config.is_data_spec)
        holder = self._settings.at(cursor.keys[:-1])
        is_mapping = any("properties" in each or "propertyNames" in each for each in holder)
        is_bare_step = _is_step(cursor.keys[:-1]) and not self._others(cursor)
        if cursor.is_key and (not is_mapping or (is_bare_step and self._is_alone(cursor))):
            # It is alone on its line, but in a list, or as the value of the key above.
            cursor = cursor._replace(keys=cursor.keys[:-1], is_key=False)
        self.cursor = cursor
        if not cursor.is_key and (_is_step(cursor.keys) or self._is_step_name):
            stages = [stand_in(name, each) for name, each in (steps() or {}).items()]
            self._settings = Settings(stages, words, config.is_data_spec)

    def completions(self) -> Iterable[Completion]:
        cursor, settings = self.cursor, self._settings
        if not cursor.is_key and _is_step(cursor.keys) and cursor.text.startswith(_MARKER):
            return self._whole_steps()
        kind = settings.names(cursor)
        # Only the names of axes share one text.
        if kind != "axis" and not cursor.text.startswith(_MARKER):
            return ()
        found = [*self._names(kind)]
        if cursor.is_key:
            keys = (key for each in settings.at(cursor.keys[:-1]) for key in each.get("properties", ()))
            found += self._settings_named(dict.fromkeys(keys))
        else:
            found += [
                Completion(word, "", about, "step" if self._is_step_name else "value")
                for word, about in choices(settings.at(cursor.keys)).items()
            ]
        present = self._others(cursor)
        return {each.label: each for each in found if each.label not in present}.values()

    @property
    def _is_step_name(self) -> bool:
        return self.cursor.keys[-1] == "stage" and _is_step(self.cursor.keys[:-1])

    def _is_alone(self, cursor: Word) -> bool:
        """Whether the key got its colon here, and so is neither in braces nor an entry of a block list."""
        value = next((each for each in self._words if each.keys == cursor.keys and not each.is_key), None)
        return value is not None and value.start == value.end == (cursor.end[0], cursor.end[1] + 1)

    def _others(self, cursor: Word) -> set[str]:
        """The other keys of its mapping, or the other values of its list."""
        if not (cursor.is_key or cursor.keys[-1].isdecimal()):
            return set()
        beside = (each for each in self._words if each.keys[:-1] == cursor.keys[:-1])
        return {each.text for each in beside if each.is_key == cursor.is_key and each.text != cursor.text}

    def _whole_steps(self) -> Iterator[Completion]:
        alone = choices(self._settings.at(self.cursor.keys))
        for name, about in choices(self._settings.at((*self.cursor.keys, "stage"))).items():
            yield Completion(name, "", about, "step", None if name in alone else f"{{stage: {name}}}")

    def _settings_named(self, keys: Iterable[str]) -> Iterator[Completion]:
        for key in keys:
            forms = self._settings.at((*self.cursor.keys[:-1], key))
            # Keys of other programs are accepted and ignored, and have an empty schema.
            if any(forms) or _is_step(self.cursor.keys[:-1]):
                yield Completion(key, "", description(forms), "setting")

    def _names(self, kind: NameKind | None) -> Iterable[Completion]:
        if kind is None:
            return ()
        config, keys = self._config, self.cursor.keys
        fields, record = config.fields, config.sample
        domains = [*config.specs.domains] if config.specs else []
        match kind:
            case "domain":
                return [Completion(each, "domain", kind="value") for each in domains]
            case "count":
                return self._settings_named(
                    key for each in domains or ["surface"] for key in count_keys(each)
                )
            case "moment":
                pairs = (moment_keys(key, log) for key in scalable_keys(fields) for log in (False, True))
                deltas = (moment_keys(delta_stem(key)) for key, field in fields.items() if field.time_steps)
                return self._settings_named(key for pair in (*pairs, *deltas) for key in pair)
            case "axis":
                free = (*(() if keys[0] == "grid" else RESERVED), *SPACE)
                taken = self.cursor.text.replace(",", " ").split()
                return [Completion(each, "axis", kind="value") for each in free if each not in taken]
            case "key":
                names = [key for key, field in fields.items() if not field.is_structure]
            case "output":
                names = [key for key, field in fields.items() if field.is_target]
            case "scalable key":
                names = scalable_keys(fields)
            case "weight":
                names = weight_keys(fields, keys[-1])
            case "step key":
                record = config.around_step(keys).before
                names = [key for key in record.fields if key not in BOOKKEEPING]
        return [Completion(key, show(record.fields[key])) for key in names]


def _is_step(keys: tuple[str, ...]) -> bool:
    """Whether they lead to a list of steps, which may be one step, or to an entry of it."""
    return bool(keys) and keys[0] in SECTIONS and len(keys) <= 2 and all(map(str.isdecimal, keys[1:]))
