"""Optional keys that nothing feeds, while a key of a similar name goes unused."""

import difflib
import re
from collections.abc import Iterator
from typing import NamedTuple

from typedflow.schema.fit import fit
from typedflow.schema.nodes import Instance, Record, Schema
from typedflow.schema.wording import quoted

# A loader adds these to every sample, so it says nothing that they go unused.
_BOOKKEEPING = ("index", "epoch")
# `batch` and `batch_idx` are two names of one thing.
_NUMBERING = frozenset({"id", "ids", "idx", "index", "indexes", "indices"})
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+|\d+")
_SHORTEST_ABBREVIATION = 3
_LONGEST_ABBREVIATION = 4
_SHORTEST_MISSPELT = 5
_LEAST_RATIO = 0.8


class Unfed(NamedTuple):
    key: str
    unused: str
    # Whether the unused key goes on to later stages, and so cannot be dropped for nothing.
    passes: bool

    def describe(self, where: str, stage: str) -> str:
        key, unused = quoted(self.key), quoted(self.unused)
        give, otherwise = "RenameKeys", f"drop it first with DropKeys([{unused}])"
        if self.passes:
            give, otherwise = "DuplicateKeys", "rename one of the two"
        return (
            f"{where}: nothing feeds the optional {key}, while {unused} goes unused\n"
            f"{stage} runs without {key}. If they are the same, put {give}({{{unused}: {key}}}) before it. "
            f"If not, {otherwise}."
        )


def unfed_keys(produced: Schema, wanted: Schema, others_pass: bool) -> Iterator[Unfed]:
    """If other keys pass, a later stage may use them, so only another spelling of the same words counts."""
    match produced, wanted:
        case Instance(args=(have,)), Instance(args=(want,)):
            yield from unfed_keys(have, want, others_pass)
        case Record(), Record():
            yield from _among_keys(produced, wanted, others_pass)
            for key in sorted(wanted.fields.keys() & produced.fields.keys()):
                yield from unfed_keys(produced.fields[key], wanted.fields[key], others_pass)


def _among_keys(produced: Record, wanted: Record, others_pass: bool) -> Iterator[Unfed]:
    absent = wanted.optional - produced.fields.keys() - produced.conditional.keys()
    # An open record may have any key that it is not known to have lost.
    absent = absent.intersection(produced.gone) if produced.open else absent
    unused = sorted(produced.fields.keys() - wanted.fields.keys() - {*_BOOKKEEPING}) if absent else []
    for key in sorted(absent):
        for other in unused:
            if _may_be_meant(other, produced.fields[other], key, wanted.fields[key], others_pass):
                yield Unfed(key, other, others_pass)
                unused.remove(other)
                break


def _may_be_meant(name: str, value: Schema, key: str, wanted: Schema, others_pass: bool) -> bool:
    """The further apart the names are, the better the types must agree."""
    short, long = sorted((_words(name), _words(key)), key=len)
    if _is_respelt(short, long):
        mismatch = fit(value, wanted).mismatch
        return mismatch is None or mismatch.code != "typedflow-type"
    return not others_pass and _is_shortened(short, long) and fit(value, wanted).mismatch is None


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]


def _is_respelt(first: list[str], second: list[str]) -> bool:
    """As `attn_mask` and `attention_masks`, or `timestep` and `time_step`."""
    if len(first) == len(second):
        return bool(first) and all(map(_is_same_word, first, second))
    return "".join(first).removesuffix("s") == "".join(second).removesuffix("s")


def _is_shortened(short: list[str], long: list[str]) -> bool:
    """As `mask` is of `attention_mask`. The last word names the thing: `target_mask` is no `target`."""
    if short and long[-1] in _NUMBERING and short[-1] not in _NUMBERING:
        return _is_respelt(short, long[:-1])
    if _NUMBERING.issuperset(short) or not _is_same_word(short[-1], long[-1]):
        return False
    remaining = iter(long[:-1])
    return all(any(_is_same_word(word, other) for other in remaining) for word in short[:-1])


def _is_same_word(first: str, second: str) -> bool:
    if first.isdigit() or second.isdigit():
        return first == second
    if {first, second} <= _NUMBERING:
        return True
    short, long = sorted((first.removesuffix("s") or first, second.removesuffix("s") or second), key=len)
    if short == long or short[0] != long[0]:
        return short == long
    if len(long) >= _SHORTEST_MISSPELT and difflib.SequenceMatcher(None, short, long).ratio() >= _LEAST_RATIO:
        return True
    return _abbreviates(min(first, second, key=len), max(second, first, key=len)) or _abbreviates(short, long)


def _abbreviates(short: str, long: str) -> bool:
    """By its start, as `pos`, or by leaving out vowels and more, as `attn` and `tgt`."""
    if len(short) < _SHORTEST_ABBREVIATION:
        return False
    letters = iter(long)
    is_skeleton = set(short[1:]).isdisjoint("aeiou") and all(letter in letters for letter in short)
    return is_skeleton or (long.startswith(short) and len(short) <= _LONGEST_ABBREVIATION)
