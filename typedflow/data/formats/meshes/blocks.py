"""Naming the blocks of a file, and choosing among them."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from typedflow.schema.errors import DataError
from typedflow.schema.wording import did_you_mean, listed, quoted

_ORDINAL = re.compile(r"#\d+$")


def leaves(node: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Each data set below a VTK object, with the path of its block. Partitions share their block's."""
    if node is None:
        return
    if node.IsA("vtkDataSet"):
        yield path, node
    elif node.IsA("vtkMultiBlockDataSet") or node.IsA("vtkPartitionedDataSetCollection"):
        blocks = node.IsA("vtkMultiBlockDataSet")
        numbers = range(node.GetNumberOfBlocks() if blocks else node.GetNumberOfPartitionedDataSets())
        names = [
            node.GetMetaData(each).Get(node.NAME()) if node.HasMetaData(each) else None for each in numbers
        ]
        for number, name in enumerate(distinct_names(names)):
            child = node.GetBlock(number) if blocks else node.GetPartitionedDataSet(number)
            yield from leaves(child, block_path(path, name))
    elif node.IsA("vtkCompositeDataSet"):
        partitions = node.NewIterator()
        partitions.InitTraversal()
        while not partitions.IsDoneWithTraversal():
            yield from leaves(partitions.GetCurrentDataObject(), path)
            partitions.GoToNextItem()


def block_path(path: str, name: str) -> str:
    return "/".join(filter(None, (path, name)))


def distinct_names(names: Sequence[str | None]) -> list[str]:
    """A block without a name has its number, from 0. Two that are named "wall" are "wall#1" and "wall#2"."""
    plain = [str(given or "").strip() or str(number) for number, given in enumerate(names)]
    counts, seen = Counter(plain), Counter[str]()
    distinct = []
    for name in plain:
        seen[name] += 1
        distinct.append(name if counts[name] == 1 else f"{name}#{seen[name]}")
    return distinct


def chosen_blocks(file: Path, blocks: list[str], patterns: Sequence[str]) -> tuple[str, ...]:
    """The blocks that any of `patterns` matches, in the file's order."""
    if not patterns and len(blocks) > 1:
        raise DataError(
            f'{file}: has several blocks. Set "block" to one or more of {listed(blocks)}, or to "*" for all.'
        )
    chosen = set() if patterns else set(blocks)
    for pattern in patterns:
        if not (found := matching_blocks(file, blocks, pattern)):
            if blocks == [""]:
                raise DataError(f'{file}: is one mesh, and has no block {quoted(pattern)}. Remove "block".')
            names = [*blocks, *(block.rpartition("/")[2] for block in blocks)]
            raise DataError(
                f"{file}: has no block {quoted(pattern)}.{did_you_mean(pattern, names)} "
                f'Set "block" to one or more of {listed(blocks)}.'
            )
        chosen.update(found)
    return tuple(block for block in blocks if block in chosen)


def matching_blocks(file: Path, blocks: list[str], pattern: str) -> list[str]:
    """The blocks that one pattern matches. A match may start at any depth, and includes the blocks below."""
    wanted = pattern.strip("/").split("/")
    named: dict[str, list[str]] = {}
    matched = []
    for block in blocks:
        parts = block.split("/")
        for end in range(len(wanted), len(parts) + 1):
            run = [(part, _ORDINAL.sub("", part)) for part in parts[end - len(wanted) : end]]
            pairs = list(zip(wanted, run, strict=True))
            if all(name in forms for name, forms in pairs):
                named.setdefault("/".join(parts[:end]), []).append(block)
            if all(any(fnmatchcase(form, name) for form in forms) for name, forms in pairs):
                matched.append(block)
    if whole_path := named.get("/".join(wanted)):
        return whole_path
    if len(named) > 1:
        raise DataError(
            f"{file}: the block {quoted(pattern)} could be any of {listed(named)}. "
            "Give one of these, or a list or a pattern for several."
        )
    return next(iter(named.values()), matched)
