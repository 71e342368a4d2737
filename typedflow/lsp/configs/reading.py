"""All that an editor shows in a config: problems, hovers, and after each step what it changes."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from typedflow.aero.config.steps import SECTIONS
from typedflow.lsp.answers import Hint, Hover, Position, Reading
from typedflow.lsp.configs.exchange import OwnSteps
from typedflow.lsp.configs.half_typed import HalfTypedConfig
from typedflow.lsp.configs.problems import problems_of, span_of
from typedflow.lsp.configs.repair import repaired
from typedflow.lsp.configs.settings import Settings, choices, description
from typedflow.lsp.descriptions import as_code, change_label, key_lines, record_lines
from typedflow.schema.errors import Blame
from typedflow.schema.nodes import Record
from typedflow.specs.yaml_file import normalized
from typedflow.specs.yaml_words import Word, blamed_word, words_in


def reading_of(path: Path, text: str, steps: OwnSteps) -> Reading:
    text = normalized(text)
    valid = repaired(text.split("\n"))
    words = words_in(valid)
    config = HalfTypedConfig(path, valid, steps)
    hints = [*_hints(config, words, text.split("\n"))]
    return Reading(problems_of(path, text, words, steps), hovers=[*_hovers(config, words)], hints=hints)


def _hovers(config: HalfTypedConfig, words: Sequence[Word]) -> Iterator[Hover]:
    settings = Settings(config.stand_ins, words, config.is_data_spec)
    declared = _declaring_words(config, words)
    for word in (each for each in words if each.keys and each.start < each.end):
        kind = settings.names(word)
        if word in declared:
            markdown = _key_hover(declared[word], config.sample)
        elif kind == "step key":
            markdown = _key_hover(word.text, config.around_step(word.keys).before)
        elif kind in ("key", "scalable key", "output", "weight"):
            markdown = _key_hover(word.text, config.sample)
        else:
            forms = settings.at(word.keys)
            markdown = description(forms) if word.is_key else choices(forms).get(word.text, "")
        if markdown:
            yield Hover(span_of(word), markdown)


def _declaring_words(config: HalfTypedConfig, words: Sequence[Word]) -> dict[Word, str]:
    """The sample key that each name in a data spec stands for."""
    above = () if config.is_data_spec else ("data_specs",)
    places = {key: place for key, _, _, place in config.specs._sample_keys()} if config.specs else {}
    found = {key: blamed_word(words, Blame((*above, *place), place[-1])) for key, place in places.items()}
    return {word: key for key, word in found.items() if word and word.is_key and word.text == places[key][-1]}


def _key_hover(key: str, record: Record) -> str:
    return as_code(key_lines(key, record)) if key in record.fields else ""


def _hints(config: HalfTypedConfig, words: Sequence[Word], lines: Sequence[str]) -> Iterator[Hint]:
    last_words = {
        each.keys[: 2 if each.keys[1:] and each.keys[1].isdecimal() else 1]: each
        for each in words
        if each.keys[:1] and each.keys[0] in SECTIONS and each.start < each.end and not each.is_key
    }
    for step, word in last_words.items():
        before, after = config.around_step(step)
        row, column = word.end
        if row < len(lines) and (label := change_label(before, after)):
            # It goes after the quote and the brackets that end the step.
            ending = re.match(rf"""["']?( *[]}}]){{0,{len(word.keys) - len(step)}}}""", lines[row][column:])
            position = Position(row, column + (ending.end() if ending else 0))
            yield Hint(position, label, as_code(record_lines(after)))
