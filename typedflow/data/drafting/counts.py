"""A guess at how many points to draw from a domain, so that every sound case has enough."""

from collections.abc import Iterator
from contextlib import suppress

from typedflow.data.drafting.survey import size_in_bytes
from typedflow.data.isolation import read_safely
from typedflow.data.layout import Layout
from typedflow.data.reader import CaseReader
from typedflow.schema.errors import DataError
from typedflow.schema.wording import listed, quoted

_MOST_POINTS = 4096
# A case with under a twentieth of the usual rows is taken for a failed one.
_NEARLY_EMPTY = 20
# The size of a file only hints at its rows, so several of the smallest are read.
_SOUND_CASES_READ = 5


def guess_count(
    layout: Layout, cases: list[str], domain: str, known: tuple[str, int], guesses: list[str]
) -> int:
    """A power of two that leaves room for cases with fewer rows. `known` is a case with its rows."""
    key, sizes = layout.specs.position_key(domain), dict[str, int]()
    # The cases of one file have as many rows.
    for case in {layout.holder(case): case for case in reversed(cases)}.values() if layout.stacked else cases:
        with suppress(DataError):
            sizes[case] = size_in_bytes(layout.file(case, key))
    by_size, (known_case, usual) = sorted(sizes, key=sizes.__getitem__), known
    # Huge meshes are left unread where their size shows that they have rows to spare.
    enough = sizes.get(known_case, 0) * _NEARLY_EMPTY * _MOST_POINTS / max(1, usual)
    by_size = [case for case in by_size if sizes[case] < enough or case == known_case]
    if len(by_size) > len(sizes) // 2:
        _, usual = next(_rows(layout, [by_size[len(sizes) // 2]], key, known), known)
    sound, empty = list[int](), list[str]()
    for case, rows in _rows(layout, by_size, key, known):
        if rows * _NEARLY_EMPTY < usual:
            empty.append(case)
        else:
            sound.append(rows)
        if len(sound) == _SOUND_CASES_READ:
            break
    count = min(_MOST_POINTS, 1 << max(0, min([usual, *sound]).bit_length() - 2))
    if empty:
        guesses.append(
            f"The domain {quoted(domain)} is nearly empty in {listed(empty)}. A case with fewer than {count} "
            'rows is refused: repair it, or name it under "exclude".'
        )
    return count


def have_equal_rows(layout: Layout, cases: list[str], domain: str, known: tuple[str, int]) -> bool:
    """Whether a few of the cases all have as many rows as `known`, which is a case with its rows."""
    some = cases[:: -(-len(cases) // _SOUND_CASES_READ)]
    return all(rows == known[1] for _, rows in _rows(layout, some, layout.specs.position_key(domain), known))


def _rows(layout: Layout, cases: list[str], key: str, known: tuple[str, int]) -> Iterator[tuple[str, int]]:
    """Each readable case with its number of rows. Reading the data set reports the others."""
    for case in cases:
        with suppress(DataError):
            yield known if case == known[0] else (case, read_safely(_row_count, layout, case, [key]))


def _row_count(layout: Layout, case: str, keys: list[str]) -> int:
    return len(CaseReader(layout, case, keys, range(1)).read()[keys[0]])
