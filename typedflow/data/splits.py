"""Which cases belong to which split."""

import hashlib
import json
import re
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from itertools import combinations
from types import MappingProxyType
from typing import NamedTuple

from typedflow.data.config.dataset import DatasetConfig
from typedflow.data.config.splits import SplitFile, SplitShare
from typedflow.data.formats.tables import read_table
from typedflow.data.misspellings import Misspellings
from typedflow.data.names import CaseNames, natural_order, top_folder
from typedflow.schema.errors import ConfigError, DataError, warn
from typedflow.schema.wording import counted, did_you_mean, listed, quoted
from typedflow.specs.yaml_file import MAX_FILE_BYTES, read_mapping, read_text

Splits = dict[str, list[str]]
"""The names of the cases in the data set's order, by split; "all" has every case."""

_MAX_BYTES = 64 << 20
_LIKE_TRAIN = re.compile("train.*|(trian|tarin|tran|trin|tain)(ing)?|traing?|trn|trai")
_HELD_OUT_WORDS = {"test", "unseen", "not", "non", "held", "heldout", "holdout"}


class _List(NamedTuple):
    """The entries of a split or of `exclude`, with the cases that each fits."""

    source: str
    found: dict[str, list[str]]

    @property
    def cases(self) -> set[str]:
        return {name for names in self.found.values() for name in names}

    @property
    def absent(self) -> list[str]:
        return [entry for entry, names in self.found.items() if not names]


def splits_of(
    dataset: DatasetConfig,
    names: Sequence[str],
    identity: Callable[[str], Hashable] = str,
    partial: bool = False,
    known: Mapping[str, Sequence[str]] = MappingProxyType({}),
) -> Splits:
    """`names` less the excluded ones, and their splits.

    Names of one `identity` stand for one case. `partial` names may lack cases that the config lists.
    The `known` splits have been judged before.
    """
    entries = {split: _entries(each) for split, each in dataset.splits.items() if isinstance(each, SplitFile)}
    cases = CaseNames(names, (entry for each in entries.values() for entry in each))
    exclude = _List("dataset.exclude", {pattern: cases.matching(pattern) for pattern in dataset.exclude})
    if exclude.absent and not partial:
        raise DataError(
            f"dataset.exclude: no case matches {listed(exclude.absent)}."
            f"{did_you_mean(exclude.absent[0], names)} If the case is gone, remove the pattern."
        )
    excluded = exclude.cases
    every = [name for name in names if name not in excluded]
    if not every:
        raise DataError(f'{dataset.root}: "dataset.exclude" leaves no case.')
    lists = dict(_lists(dataset, cases, entries, partial))
    members = {split: each.cases - excluded for split, each in lists.items()}
    members |= {split: set(known[split]).intersection(every) for split in known if split != "train"}
    members |= _shares(dataset, _free_cases(dataset, members, every), partial)
    held_out = {name for split, found in members.items() if split != "train" for name in found}
    if "train" not in members:
        members["train"] = set(every).intersection(known.get("train", every)) - held_out
        _check_training_name(dataset)
    elif leaked := held_out & members["train"]:
        raise ConfigError(
            f'dataset.splits: "train" shares {listed(sorted(leaked))} with another split. Keep each in one.'
        )
    if held_out:
        _separate(dataset, members, {name: identity(name) for name in every}, known)
    splits = {split: [name for name in every if name in members[split]] for split in members}
    _check_spelling([exclude, *(lists[split] for split in lists if split != "train")], cases, splits["train"])
    return {"all": every, **splits}


def words_of(name: str) -> list[str]:
    """The words of a name in lower case, such as "train" and "set" of "TrainSet_2"."""
    return [word.lower() for word in re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def is_held_out(split: str | None) -> bool:
    return split not in (None, "train", "all")


def held_out_cases(splits: Splits) -> dict[str, str]:
    """Each held-out case, with its split."""
    return {case: split for split in splits if is_held_out(split) for case in splits[split]}


def cases_of(splits: Splits, split: str | None) -> list[str]:
    if split is None:
        if len(splits["train"]) < len(splits["all"]):
            raise ConfigError(
                f"The config holds some cases out of training, so name a split among {listed(splits)}. "
                'To train, that is split="train".'
            )
        split = "all"
    if split not in splits:
        fix = did_you_mean(split, splits) or f' It has {listed(splits)}; add others under "dataset.splits".'
        raise ConfigError(f"The data set has no split {quoted(split)}.{fix}")
    if not splits[split]:
        raise DataError(
            f'The split {quoted(split)} has no case. Correct "dataset.splits". '
            'If it is a "fraction", few cases may need another "seed".'
        )
    return splits[split]


def _lists(
    dataset: DatasetConfig, cases: CaseNames, entries: Mapping[str, list[str]], partial: bool
) -> Iterator[tuple[str, _List]]:
    for split, chosen in dataset.splits.items():
        if isinstance(chosen, SplitFile):
            found = {entry: _listed_cases(chosen, cases, entry) for entry in entries[split]}
            each = _List(str(chosen.file), found)
            if (absent := each.absent) and not (partial or chosen.partial):
                raise DataError(
                    f"{chosen.file}: {dataset.root} lacks {len(absent)} of the {counted(len(found), 'case')} "
                    f"of {quoted(split)}: {listed(absent)}. Correct the list, name its column under "
                    '"key" if it has a header, or add `partial: true` to the split for a partial download.'
                )
            yield split, each
        elif not isinstance(chosen, SplitShare):
            each = _List(f"dataset.splits.{split}", {pattern: cases.matching(pattern) for pattern in chosen})
            if (absent := each.absent) and not partial:
                which = f"pattern {listed(absent)}, which matches"
                which = which if len(absent) == 1 else f"patterns {listed(absent)}, which match"
                raise DataError(
                    f"{dataset.root}: the split {quoted(split)} has the {which} no case. "
                    f"Choose among {listed(cases.names)}."
                )
            yield split, each


def _listed_cases(split: SplitFile, cases: CaseNames, entry: str) -> list[str]:
    readings = cases.readings(entry)
    if len(readings) > 1:
        raise DataError(
            f"{split.file}: {quoted(entry)} could be any of {listed(readings)}. "
            "Write the whole name of the case, or of the folder with a slash at its end."
        )
    found = cases.below(readings[0]) if readings else []
    if found and cases.may_lack_sign(entry, found[0]):
        raise DataError(
            f"{split.file}: {quoted(entry)} may not be {quoted(found[0])}: negative numbers are listed too, "
            "so the dash could be a minus sign. Write the cases' whole names."
        )
    return found


def _check_spelling(lists: list[_List], cases: CaseNames, training: list[str]) -> None:
    """Where entries may be absent, none may be meant for a case that is trained on."""
    if incomplete := [each for each in lists if each.absent]:
        misspellings = Misspellings(cases, training)
        for each in incomplete:
            for entry, case in misspellings.among(each.absent, others_fit=bool(each.cases)):
                raise DataError(
                    f"{each.source}: {quoted(entry)} fits no case, but looks like {quoted(case)}, which "
                    "would be trained on. Write that name, or remove the entry if it is another case."
                )


def _free_cases(dataset: DatasetConfig, members: dict[str, set[str]], every: list[str]) -> set[str]:
    """The cases that shares draw from. Under `by: folder`, a held-out list grows to whole top folders."""
    units = {split: each.by for split, each in dataset.splits.items() if isinstance(each, SplitShare)}
    if "folder" not in units.values():
        return set(every).difference(*members.values())
    if by_case := [split for split, by in units.items() if by == "case" and split != "train"]:
        raise ConfigError(
            f"dataset.splits: {listed(by_case)} would part the folders that another share keeps whole. "
            "Add `by: folder` there too."
        )
    if not any("/" in name for name in every):
        raise ConfigError(
            f"dataset.splits: cases such as {quoted(every[0])} lie in no folders, so `by: folder` keeps none "
            'together. Remove it, or set "root" to the folder above their groups.'
        )
    folders = {split: set(map(top_folder, names)) for split, names in members.items()}
    for split in members.keys() - {"train"}:
        if shared := folders[split] & folders.get("train", set()):
            raise ConfigError(
                f'dataset.splits: "train" and {quoted(split)} both list cases of '
                f"{listed(natural_order(shared))}, but `by: folder` keeps folders whole. List each once."
            )
        members[split] = {name for name in every if top_folder(name) in folders[split]}
    taken = set[str]().union(*folders.values())
    return {name for name in every if top_folder(name) not in taken}


def _shares(dataset: DatasetConfig, free: set[str], partial: bool) -> dict[str, set[str]]:
    """Each case or folder is drawn by itself, so that adding cases moves no other."""
    shares = {split: each for split, each in dataset.splits.items() if isinstance(each, SplitShare)}
    if (total := sum(each.fraction for each in shares.values())) > 1 + 1e-9:
        raise ConfigError(f"dataset.splits: the fractions add up to {total:g}, which is more than 1.")
    members, left = {}, 1.0
    # By name, and "train" last: the order in the config, and a share for training, move no held-out case.
    for split in sorted(shares, key=lambda split: (split == "train", split)):
        share = shares[split]
        units = {name: top_folder(name) if share.by == "folder" else name for name in free}
        members[split] = {
            name for name in free if _uniform(share.seed, split, units[name]) * (left - 1e-9) < share.fraction
        }
        # A share of cases may be empty where a config is pointed at a few new ones, to predict them.
        if share.by == "folder" and not members[split] and not partial:
            raise ConfigError(
                f"dataset.splits: the share {quoted(split)} draws none of the "
                f'{counted(len(set(units.values())), "folder")} left to it. Give it another "seed" or a '
                'larger "fraction", or list its folders.'
            )
        free, left = free - members[split], left - share.fraction
    return members


def _uniform(*key: object) -> float:
    return int.from_bytes(hashlib.blake2b(json.dumps(key).encode(), digest_size=8).digest()) / 2**64


def _check_training_name(dataset: DatasetConfig) -> None:
    for split in dataset.splits:
        words = words_of(split)
        if any(map(_LIKE_TRAIN.fullmatch, words)) and _HELD_OUT_WORDS.isdisjoint(words):
            raise ConfigError(
                f'dataset.splits: the cases of {quoted(split)} are held out, and "train" has those that no '
                'split lists. Did you mean "train"? If not, list "train" too, or choose another name.'
            )


def _separate(
    dataset: DatasetConfig,
    members: dict[str, set[str]],
    identities: Mapping[str, Hashable],
    known: Collection[str],
) -> None:
    """Take held-out cases out of "train", and refuse held-out splits that share any."""
    for first, second in combinations(sorted(members, key=lambda split: split != "train"), 2):
        twins = {identities[name]: name for name in members[second]}
        shared = natural_order(name for name in members[first] if identities[name] in twins)
        if not shared or (first in known and second in known):
            continue
        others = [twins[identities[name]] for name in shared]
        aliases = "" if others == shared else f", there named {listed(others)}"
        fault = f"dataset.splits: {quoted(first)} shares {listed(shared)} with {quoted(second)}{aliases}"
        if first == "train":
            members[first] -= set(shared)
            warn(f'{fault}, so "train" goes without.')
        elif not dataset.overlapping_splits:
            raise ConfigError(f'{fault}. Keep each case in one, or set "dataset.overlapping_splits: true".')


def _entries(split: SplitFile) -> list[str]:
    file, key = split.file, split.key
    if not file.is_file():
        raise DataError(f"{file}: there is no such file. The path of a split is relative to the config.")
    most = _MAX_BYTES if file.suffix.lower() in (".json", ".csv", ".tsv") else MAX_FILE_BYTES
    if file.stat().st_size > most:
        raise DataError(f"{file}: such a list of cases may have {most >> 20} MiB at most.")
    if file.suffix.lower() in (".json", ".yaml", ".yml"):
        entries = list(_names_under(split))
    elif key is not None:
        entries = read_table(file, [key]).keys(key)
    else:
        lines = (line.strip().strip('"') for line in read_text(file).splitlines())
        entries = [line for line in lines if not line.startswith("#")]
        if row := next((line for line in entries if set(line) & set(",;\t")), None):
            raise DataError(
                f'{file}: the line {quoted(row)} has several values. Name the column under "key", '
                "or write one case on each line."
            )
    if not any(entries):
        raise DataError(f"{file}: lists no case.")
    return [entry for entry in entries if entry]


def _names_under(split: SplitFile) -> Iterator[str]:
    """A list in JSON or YAML. The key may be a path, as in "splits/test"."""
    file, key = split.file, split.key
    try:
        found = json.loads(file.read_bytes()) if file.suffix.lower() == ".json" else read_mapping(file)
    except ConfigError:
        raise
    except (ValueError, RecursionError) as error:
        raise DataError(f"{file}: is no JSON: {error}.") from None
    parts = [] if key is None else [key] if isinstance(found, dict) and key in found else key.split("/")
    for part in parts:
        if not isinstance(found, dict) or part not in found:
            known = list(found) if isinstance(found, dict) else []
            fix = f"{did_you_mean(part, known)} Its keys are {listed(known)}." if known else ' Remove "key".'
            raise DataError(f"{file}: has no key {quoted(part)}.{fix}")
        found = found[part]
    if isinstance(found, dict):
        raise DataError(f'{file}: has several entries. Choose among {listed(found)}, under "key".')
    for entry in found if isinstance(found, list) else [found]:
        if isinstance(entry, bool) or not isinstance(entry, str | int | float):
            raise DataError(f"{file}: {json.dumps(entry)[:80]} is neither the name nor the number of a case.")
        yield str(entry)
