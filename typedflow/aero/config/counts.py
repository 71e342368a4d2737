"""How many rows a pipeline draws, and which counts contradict each other."""

from collections.abc import Collection, Mapping
from typing import Annotated, Literal, NamedTuple

from typedflow.schema.effects.draws import EVERY_ROW
from typedflow.schema.errors import ConfigError
from typedflow.schema.wording import listed, quoted
from typedflow.specs.forms import NULL, Form, either
from typedflow.support.numbers import as_whole_number

_WRITTEN_COUNT = either(
    {
        "type": ["integer", "string"],
        "minimum": 0,
        "pattern": r"^\s*(\+?[0-9_.]+([eE]\+?[0-9]+)?|[aA][lL][lL])\s*$",
    },
    {"const": "all"},
    NULL,
)
SURFACE_ONLY_KEYS = ("num_supernodes", "num_geometry_points", "num_geometry_supernodes")


def _count(value: object) -> int | Literal["all"]:
    if value is None:
        return 0
    if isinstance(value, str) and value.strip().lower() == "all":
        return "all"
    number = as_whole_number(value, written=True)
    if number is None or number < 0:
        raise ValueError(f'expected a whole number of rows, 0 for none, or "all"; got {quoted(value)}.')
    return "all" if number >= EVERY_ROW else number


Count = Annotated[int | Literal["all"], Form(lambda _: _WRITTEN_COUNT, _count)]


class DomainCounts(NamedTuple):
    """The rows drawn from one domain; 0 means none."""

    points: Count
    queries: Count
    anchors: Count


COUNTS_ABOUT = (
    "The input points that are drawn from the domain: a number, `all`, or 0 for none.",
    "The query points that are drawn from the domain, and carry its targets: a number, `all`, or 0 for none.",
    "The anchors that are drawn from the domain, in place of points and queries: a number, `all`, or 0.",
)


def count_keys(domain: str) -> tuple[str, str, str]:
    """The config's keys for a domain, in the order of `DomainCounts`."""
    return f"num_{domain}_points", f"num_{domain}_queries", f"num_{domain}_anchor_points"


def check_counts(counts: Mapping[str, Count], domains: Collection[str], sample_query_points: bool) -> None:
    """Refuse contradictions among `counts`, which holds those that are not 0, by their keys."""
    keys = [count_keys(domain) for domain in domains]
    _check_domains(counts, domains)
    anchors = [key for _, _, key in keys if key in counts]
    others = [key for points, queries, _ in keys for key in (points, queries) if key in counts]
    if anchors and others:
        raise _fault(
            others[0],
            f"anchors ({listed(anchors)}) take the place of points and queries ({listed(others)}). "
            "Set one group to 0.",
        )
    _check_subset(counts, "num_supernodes", "num_surface_points")
    _check_subset(counts, "num_geometry_supernodes", "num_geometry_points")
    if "num_geometry_points" in counts and not anchors:
        raise _fault(
            "num_geometry_points",
            '"num_geometry_points" serves anchor models only. Remove it, or set "num_surface_anchor_points".',
        )
    for points, queries, _ in keys:
        if not sample_query_points and counts.get(queries) not in (None, counts.get(points)):
            raise _fault(
                queries,
                f'with "sample_query_points: false" the queries are the input points, but '
                f"{quoted(queries)} is {counts[queries]} and {quoted(points)} is {counts.get(points, 0)}. "
                f"Remove {quoted(queries)}.",
            )


def _check_domains(counts: Mapping[str, Count], domains: Collection[str]) -> None:
    owners = dict.fromkeys(SURFACE_ONLY_KEYS, ["surface"] if "surface" in domains else [])
    for domain in domains:
        for key in count_keys(domain):
            owners[key] = [*owners.get(key, []), domain]
    for key, count in counts.items():
        if key in SURFACE_ONLY_KEYS and not owners[key]:
            raise _fault(
                key, f'{quoted(key)} draws from a domain named "surface", which the data spec lacks.'
            )
        if key not in owners:
            raise _fault(
                key, f"{quoted(key)} is {count}, but the data spec has only {listed(domains)}. Remove it."
            )
        if len(owners[key]) > 1:
            raise _fault(key, f"{quoted(key)} could count rows of {listed(owners[key])}. Rename one domain.")


def _check_subset(counts: Mapping[str, Count], part_key: str, whole_key: str) -> None:
    part, whole = counts.get(part_key, 0), counts.get(whole_key, 0)
    if part and (not whole or (part != "all" and whole != "all" and part > whole)):
        raise _fault(
            part_key,
            f"{quoted(part_key)} ({part}) are drawn from {quoted(whole_key)} ({whole}), so cannot be more. "
            "Lower the first or raise the second.",
        )


def _fault(key: str, cause: str) -> ConfigError:
    return ConfigError(cause)._at(key, word=key)
