"""Which cases belong to which split."""

import hashlib
import json
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from itertools import combinations

from typedflow.aero.config.dataset import DatasetConfig
from typedflow.aero.config.splits import SplitFile, SplitShare
from typedflow.aero.data.formats.tables import read_table
from typedflow.aero.data.names import CaseNames, natural_order
from typedflow.schema.errors import ConfigError, DataError, warn
from typedflow.schema.wording import counted, did_you_mean, listed, quoted
from typedflow.specs.yaml_file import MAX_FILE_BYTES, read_mapping, read_text

Splits = dict[str, list[str]]
"""The names of the cases in the data set's order, by split; "all" has every case."""

_MAX_BYTES = 64 << 20


def splits_of(
    dataset: DatasetConfig,
    names: Sequence[str],
    identity: Callable[[str], Hashable] = str,
    partial: bool = False,
) -> Splits:
    """`names` less the excluded ones, and their splits.

    Names of one `identity` stand for one case. `partial` names may lack cases that the config lists.
    """
    cases = CaseNames(names)
    excluded = {name for pattern in dataset.exclude for name in cases.matching(pattern)}
    if not partial and (spare := [pattern for pattern in dataset.exclude if not cases.matching(pattern)]):
        warn(f"dataset.exclude: no case matches {listed(spare)}.{did_you_mean(spare[0], names)}")
    every = [name for name in names if name not in excluded]
    if not every:
        raise DataError(f'{dataset.root}: "dataset.exclude" leaves no case.')
    members = {split: found - excluded for split, found in _listed_members(dataset, cases, partial).items()}
    members |= _shares(dataset, set(every).difference(*members.values()))
    held_out = {name for split, found in members.items() if split != "train" for name in found}
    if "train" not in members:
        members["train"] = set(every) - held_out
        _warn_of_misnamed_training(dataset)
    elif leaked := held_out & members["train"]:
        raise ConfigError(
            f'dataset.splits: "train" shares {listed(sorted(leaked))} with another split. Part them.'
        )
    if held_out:
        _part(members, {name: identity(name) for name in every})
    return {"all": every, **{split: [name for name in every if name in members[split]] for split in members}}


def is_held_out(split: str | None) -> bool:
    return split not in (None, "train", "all")


def cases_of(splits: Splits, split: str | None) -> list[str]:
    if split is None:
        if len(splits["train"]) < len(splits["all"]):
            raise ConfigError(
                'The config holds some cases out of training, so name a split: split="train" to train, '
                f"or one of {listed(name for name in splits if name != 'train')}."
            )
        split = "all"
    if split not in splits:
        fix = did_you_mean(split, splits) or f' It has {listed(splits)}; add others under "dataset.splits".'
        raise ConfigError(f"The data set has no split {quoted(split)}.{fix}")
    if not splits[split]:
        raise DataError(f'The split {quoted(split)} has no case. Correct "dataset.splits".')
    return splits[split]


def _listed_members(dataset: DatasetConfig, cases: CaseNames, partial: bool) -> dict[str, set[str]]:
    members: dict[str, set[str]] = {}
    absent: list[str] = []
    for split, chosen in dataset.splits.items():
        if isinstance(chosen, SplitFile):
            found = {entry: cases.named(entry) for entry in _entries(chosen)}
            if vague := next((entry for entry in found if len(found[entry]) > 1), None):
                raise DataError(
                    f"{chosen.file}: {quoted(vague)} could be any of {listed(found[vague])}. Name one."
                )
            if missing := [entry for entry in found if not found[entry]]:
                absent.append(
                    f"{len(missing)} of the {counted(len(found), 'case')} that {chosen.file.name} lists for "
                    f"{quoted(split)} ({listed(missing[:3])}{', ...' * (len(missing) > 3)})"
                )
        elif isinstance(chosen, SplitShare):
            continue
        else:
            found = {pattern: cases.matching(pattern) for pattern in chosen}
            if not partial and (missing := [pattern for pattern in found if not found[pattern]]):
                which = f"pattern {listed(missing)}, which matches"
                which = which if len(missing) == 1 else f"patterns {listed(missing)}, which match"
                raise DataError(
                    f"{dataset.root}: the split {quoted(split)} has the {which} no case. "
                    f"Choose among {listed(cases.names)}."
                )
        members[split] = {name for each in found.values() for name in each}
    if absent and not partial:
        warn(f"{dataset.root} lacks {'; '.join(absent)}. The splits have the others.")
    return members


def _shares(dataset: DatasetConfig, free: set[str]) -> dict[str, set[str]]:
    """Each case is drawn by itself, so that adding cases moves no other."""
    shares = {split: each for split, each in dataset.splits.items() if isinstance(each, SplitShare)}
    if (total := sum(each.fraction for each in shares.values())) > 1 + 1e-9:
        raise ConfigError(f"dataset.splits: the fractions add up to {total:g}, which is more than 1.")
    members, left = {}, 1.0
    # By name, and "train" last: the order in the config, and a share for training, move no held-out case.
    for split in sorted(shares, key=lambda split: (split == "train", split)):
        fraction, seed = shares[split].fraction, shares[split].seed
        members[split] = {name for name in free if _uniform(seed, split, name) * (left - 1e-9) < fraction}
        free, left = free - members[split], left - fraction
    return members


def _uniform(*key: object) -> float:
    return int.from_bytes(hashlib.blake2b(json.dumps(key).encode(), digest_size=8).digest()) / 2**64


def _warn_of_misnamed_training(dataset: DatasetConfig) -> None:
    for split in dataset.splits:
        if "train" in split.lower() or did_you_mean(split.lower(), ["train"]):
            warn(
                f'dataset.splits: the cases of {quoted(split)} are held out, and "train" has those that no '
                'split lists. Did you mean "train"?'
            )


def _part(members: dict[str, set[str]], identities: Mapping[str, Hashable]) -> None:
    """Warn of splits that share cases, and take the held-out ones out of "train"."""
    faults = []
    for first, second in combinations(sorted(members, key=lambda split: split != "train"), 2):
        twins = {identities[name]: name for name in members[second]}
        shared = natural_order(name for name in members[first] if identities[name] in twins)
        if not shared:
            continue
        others = [twins[identities[name]] for name in shared]
        aliases = "" if others == shared else f", there named {listed(others)}"
        faults.append(f"{quoted(first)} shares {listed(shared)} with {quoted(second)}{aliases}")
        if first == "train":
            members[first] -= set(shared)
            faults[-1] += ', so "train" goes without'
    if faults:
        warn(f"dataset.splits: {'; '.join(faults)}.")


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
    steps = [] if key is None else [key] if isinstance(found, dict) and key in found else key.split("/")
    for step in steps:
        if not isinstance(found, dict) or step not in found:
            known = list(found) if isinstance(found, dict) else []
            fix = f"{did_you_mean(step, known)} Its keys are {listed(known)}." if known else ' Remove "key".'
            raise DataError(f"{file}: has no key {quoted(step)}.{fix}")
        found = found[step]
    if isinstance(found, dict):
        raise DataError(f'{file}: has several entries. Choose among {listed(found)}, under "key".')
    for entry in found if isinstance(found, list) else [found]:
        if isinstance(entry, bool) or not isinstance(entry, str | int | float):
            raise DataError(f"{file}: {json.dumps(entry)[:80]} is neither the name nor the number of a case.")
        yield str(entry)
