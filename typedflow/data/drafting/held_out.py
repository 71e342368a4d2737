"""A guess at which cases to hold out."""

import re

from typedflow.data.names import CaseNames, top_folder
from typedflow.data.splits import words_of
from typedflow.schema.wording import listed

# With fewer cases or folders, a share of them could come out empty.
_ENOUGH_FOR_A_SHARE = 100
_SPLIT_WORDS = {
    split: re.compile(f"({forms})(set|data|cases|split)?")
    for split, forms in {
        "train": "train|training|trn|trainval",
        "val": "val|valid|validation|validate|eval|evaluation|dev",
        "test": "test|tests|testing|tst|holdout|heldout",
    }.items()
}


def split_named(name: str) -> str | None:
    """The split that the name of a folder or a file speaks of."""
    words = words_of(name)
    words.append("".join(words))
    found = [split for split, forms in _SPLIT_WORDS.items() if any(map(forms.fullmatch, words))]
    return found[0] if found and not {"train", "test"} <= set(found) else None


def guess_splits(cases: list[str], guesses: list[str]) -> dict[str, object]:
    """The `splits` of a config for these cases. What is guessed is added to `guesses`."""
    for depth in range(1, max(case.count("/") for case in cases) + 2):
        if splits := _named_splits(cases, depth, guesses):
            return splits
    folders = list(dict.fromkeys(map(top_folder, cases)))
    by_folder = len(folders) > 1 and folders != cases
    units = folders if by_folder else cases
    if len(units) < 2:
        return {}
    guesses.append(
        "The test split has whole top folders, as the cases of one may be alike."
        if by_folder
        else "The test split."
    )
    if len(units) < _ENOUGH_FOR_A_SHARE:
        return {"test": units[-max(1, len(units) // 10) :]}
    return {"test": {"fraction": 0.1, "seed": 0, **({"by": "folder"} if by_folder else {})}}


def _named_splits(cases: list[str], depth: int, guesses: list[str]) -> dict[str, object]:
    """The splits that the names at one level of the paths show. A word that all cases have shows none."""
    paths: dict[str | None, list[str]] = {}
    for case in cases:
        parts = case.split("/")[:depth]
        paths.setdefault(split_named(parts[-1]), []).append("/".join(parts))
    if len(paths) < 2 or _is_chance(paths):
        return {}
    if paths.keys() == {"train", None}:
        paths["test"] = paths.pop(None)
    names = CaseNames(cases)
    splits = {split: _patterns(names, paths[split]) for split in _SPLIT_WORDS if split in paths}
    said = "; ".join(f"{split} is {listed(patterns)}" for split, patterns in splits.items())
    guesses.append(f"The splits follow the names of the folders or files: {said}.")
    if "train" in paths and None in paths:
        guesses.append(f"In no split, as their names show none: {listed(dict.fromkeys(paths[None]))}.")
    return {**splits}


def _is_chance(paths: dict[str | None, list[str]]) -> bool:
    """Whether a split's word is in the names by chance, as one "train" among cars, or "valid" designs."""
    if len(paths) != 2 or None not in paths:
        return False
    split = next(filter(None, paths))
    if split == "train":
        return len(paths[split]) < len(paths[None])
    return len(paths[split]) > len(paths[None]) and (split == "val" or len(set(paths[split])) > 1)


def _patterns(names: CaseNames, paths: list[str]) -> list[str]:
    """Few patterns that match the cases at or below these paths, and no others."""
    paths = list(dict.fromkeys(paths))
    wanted = {case for path in paths for case in names.matching(path)}
    any_number = {re.sub("[0-9]+", "*", path) for path in paths}
    any_rest = {
        "*/" * path.count("/") + f"*{word}*"
        for path in paths
        for word in re.findall("[A-Za-z]+", path.rpartition("/")[2])
        if split_named(word)
    }
    for patterns in (any_number, any_rest):
        if len(patterns) < len(paths) and wanted == {c for each in patterns for c in names.matching(each)}:
            return sorted(patterns)
    return paths
