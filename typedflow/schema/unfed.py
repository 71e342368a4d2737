"""Optional keys that nothing feeds, while a key of a similar name goes unused."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from typedflow.schema import dtypes
from typedflow.schema.fit import fit
from typedflow.schema.nodes import BOOKKEEPING, Instance, Record, Schema, arrays_in, map_arrays
from typedflow.schema.wording import quoted

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+|\d+")
# Letters alone cannot tell an abbreviation from another word: `pos` is `position`, and not `pose`.
_SPELLINGS = {
    "attention": "att attn",
    "attribute": "attr",
    "category": "cat",
    "class": "cls",
    "color": "colour",
    "condition": "cond conditioning",
    "context": "ctx",
    "coordinate": "coord",
    "decoder": "dec",
    "destination": "dest dst",
    "direction": "dir",
    "distance": "dist",
    "embedding": "emb embed",
    "encoder": "enc",
    "feature": "feat",
    "geometry": "geo geom",
    "gradient": "grad",
    "image": "img",
    "index": "id idx indices",
    "label": "lbl",
    "length": "len",
    "mask": "msk",
    "memory": "mem",
    "neighbor": "nbr neighbour",
    "number": "num",
    "padding": "pad",
    "parameter": "param",
    "point": "pt",
    "position": "pos",
    "prediction": "pred",
    "previous": "prev",
    "probability": "prob",
    "reference": "ref",
    "segmentation": "seg",
    "sequence": "seq",
    "source": "src",
    "surface": "surf",
    "target": "tgt trg",
    "temperature": "temp",
    "text": "txt",
    "token": "tok",
    "vector": "vec",
    "velocity": "vel",
    "vertex": "vert vertices",
    "volume": "vol",
    "weight": "wgt wt",
}
_FULL_WORDS = {each: word for word, spellings in _SPELLINGS.items() for each in spellings.split()}
_PLURAL_ENDING = re.compile(r"(?<=ss|ch|sh)es$|(?<=x)es$|(?<=[^s])s$")
# A model makes a causal mask by itself, so no mask from a pipeline is meant for it.
_CAUSAL = "causal"
# In shorter words, such a slip often gives another word: `form` and `from`, `strain` and `stain`.
_SHORTEST_WITH_SWAP = 5
_SHORTEST_WITH_GAP = 7


class Unfed(NamedTuple):
    key: str
    unused: str
    # Whether the unused key goes on to later stages, and so cannot be dropped for nothing.
    passes: bool
    is_mask: bool

    def describe(self, where: str, stage: str) -> str:
        key, unused = quoted(self.key), quoted(self.unused)
        give, there, otherwise = "RenameKeys", "", f"drop it first with DropKeys([{unused}])"
        if self.passes:
            give, there, otherwise = "DuplicateKeys", " there", "rename one of the two"
        feed = f"put {give}({{{unused}: {key}}}) before it"
        advice = f"If they are the same, {feed}. If not, {otherwise}."
        if self.is_mask:
            advice = (
                "Check what True means to it: PadCollator marks the real rows, but torch's attention layers "
                f"want the padding marked. If it means the opposite, compute {key} as the negation of "
                f"{unused}. If it means the same, {feed}. If they are unrelated, {otherwise}."
            )
        return (
            f"{where}: nothing feeds the optional {key}, while {unused} goes unused{there}\n"
            f"{stage} runs without {key}. {advice}"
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
    if not absent:
        return
    unused = sorted(produced.fields.keys() - {*wanted.fields, *produced.used, *BOOKKEEPING})
    for key in sorted(absent):
        for other in unused:
            if _may_be_meant(other, produced.fields[other], key, wanted.fields[key], others_pass):
                is_mask = _is_mask(produced.fields[other]) or _is_mask(wanted.fields[key])
                yield Unfed(key, other, others_pass, is_mask)
                unused.remove(other)
                break


def _is_mask(schema: Schema) -> bool:
    return any(array.dtypes == dtypes.BOOL for array in arrays_in(schema))


def _may_be_meant(name: str, value: Schema, key: str, wanted: Schema, others_pass: bool) -> bool:
    """The further apart the names are, the better the types must agree."""
    short, long = sorted((_words(name), _words(key)), key=len)
    if _is_respelt(short, long):
        mismatch = fit(value, wanted).mismatch
        return mismatch is None or mismatch.code != "typedflow-type"
    if others_pass or not _is_shortened(short, long) or _CAUSAL in {*long} - {*short}:
        return False
    if _is_mask(value):
        # Many models take a mask as numbers.
        wanted = map_arrays(wanted, lambda array: array.changed(dtypes=None))
    return fit(value, wanted).mismatch is None


def _words(name: str) -> list[str]:
    """The words of a name, each in the singular and written out."""
    return [_full_word(word.lower()) for word in _WORD.findall(name)]


def _full_word(word: str) -> str:
    singular = _PLURAL_ENDING.sub("", re.sub("ies$", "y", word))
    return _FULL_WORDS.get(word) or _FULL_WORDS.get(singular, singular)


def _is_respelt(first: list[str], second: list[str]) -> bool:
    """As `attn_mask` and `attention_masks`, or `timestep` and `time_step`."""
    if len(first) == len(second):
        return bool(first) and all(map(_is_same_word, first, second))
    return "".join(first) == "".join(second)


def _is_shortened(short: list[str], long: list[str]) -> bool:
    """As `mask` is of `attention_mask`. The last word names the thing: `target_mask` is no `target`."""
    if short and long[-1] == "index" != short[-1]:
        return _is_respelt(short, long[:-1])
    if set(short) <= {"index"} or not _is_same_word(short[-1], long[-1]):
        return False
    remaining = iter(long[:-1])
    return all(any(_is_same_word(word, other) for other in remaining) for word in short[:-1])


def _is_same_word(first: str, second: str) -> bool:
    short, long = sorted((first, second), key=len)
    return short == long or (long.isalpha() and short in _slips(long))


def _slips(word: str) -> Iterator[str]:
    """The word with two letters swapped, or without one of its inner letters."""
    for at in range(1, len(word) - 1):
        if len(word) >= _SHORTEST_WITH_SWAP:
            yield word[:at] + word[at + 1] + word[at] + word[at + 2 :]
        if len(word) >= _SHORTEST_WITH_GAP:
            yield word[:at] + word[at + 1 :]
