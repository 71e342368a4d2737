"""An audit as one web page that needs no other file."""

from collections.abc import Iterator, Mapping
from functools import partial
from importlib import resources
from pathlib import Path
from typing import NamedTuple

import numpy as np

from typedflow.data.audit.cohort import Cohort, lengths
from typedflow.data.audit.course import Course
from typedflow.data.audit.findings import Audit, CaseFinding
from typedflow.data.audit.outliers import Mask
from typedflow.data.audit.sketch import MEDIAN
from typedflow.data.audit.verdict import Judgement
from typedflow.data.audit.visit import Visitor
from typedflow.data.causes import shown_number
from typedflow.data.formats.protocol import Floats
from typedflow.data.work import map_cases
from typedflow.pictures.labels import printable
from typedflow.specs.fields import spec_fields
from typedflow.support.extras import needs_extra
from typedflow.support.files import first_bytes, require_replaceable, write_text

with needs_extra("plot", "The page of an audit"):
    import jinja2

    from typedflow.data.audit.pictures import View, clouds_of, picture

_MARK = b'<meta name="generator" content="typedflow audit">'
# These bound the page's size, at about 4 MB.
_MOST_PICTURES = 40
_MOST_FINDINGS = 1000
_MOST_DOTS = 24
_BINS = 48


class _Dot(NamedTuple):
    place: float
    case: str
    value: str
    is_far: bool


class _Strip(NamedTuple):
    """One number of each case along a line from 0 to 1."""

    title: str
    bars: list[tuple[float, float, float]]
    """The start of each bin, and its heights without and with the held-out cases."""
    dots: list[_Dot]
    ticks: list[tuple[float, str]]


class Page:
    def __init__(self, path: Path) -> None:
        require_replaceable(path, "the page of an audit", lambda file: _MARK in first_bytes(file))
        self._path = path

    def write(
        self, audit: Audit, judgement: Judgement, visitor: Visitor, workers: int, scheduler: str | None
    ) -> None:
        by_case: dict[str, list[CaseFinding]] = {}
        for finding in audit.findings[:_MOST_FINDINGS]:
            by_case.setdefault(finding.case, []).append(finding)
        typical = {key: _typical(cohort, audit) for key, cohort in judgement.cohorts.items()}
        pairs = {case: _views(by_case[case][0], judgement, visitor, typical) for case in _varied(by_case)}
        wanted: dict[str, set[View]] = {}
        for view in (each for pair in pairs.values() for each in pair):
            wanted.setdefault(view.case, set()).add(view)
        with map_cases(partial(clouds_of, visitor, wanted), list(wanted), workers, scheduler) as results:
            clouds = {view: each[view] for each in results if isinstance(each, dict) for view in each}
        pictures = {}
        for case, (own, *others) in pairs.items():
            if own in clouds:
                panels = [
                    (each, clouds[each], judgement.visits[each.case])
                    for each in (own, *others)
                    if each in clouds
                ]
                beside = panels[1][0].case if panels[1:] else None
                pictures[case] = own.key, beside, picture(by_case[case][0], panels)
        # All that a template prints is escaped, and what cannot be seen is spelt out.
        templates = jinja2.Environment(
            autoescape=True,
            trim_blocks=True,
            finalize=lambda value: printable(value) if type(value) is str else value,
            undefined=jinja2.StrictUndefined,
        )
        template = templates.from_string(
            resources.files(__package__).joinpath("page.html").read_text("utf-8")
        )
        spreads = {
            key: list(_strips(each, audit, visitor.held_out)) for key, each in judgement.cohorts.items()
        }
        if judgement.courses:
            spreads["(time)"] = list(_time_strips(judgement.courses, audit, visitor.held_out))
        text = template.render(
            audit=audit,
            by_case=by_case,
            anchors={case: f"case-{at}" for at, case in enumerate(by_case)},
            more=max(0, len(audit.findings) - _MOST_FINDINGS),
            pictures=pictures,
            originals=judgement.originals,
            spreads=spreads,
            held_out=visitor.held_out,
            bins=_BINS,
        )
        write_text(self._path, text)


def _varied(by_case: Mapping[str, list[CaseFinding]]) -> list[str]:
    """The cases to draw: one of each kind of finding before a second of any."""
    turns: dict[str, int] = {}
    counts: dict[tuple[str, str | None], int] = {}
    for case, (first, *_) in by_case.items():
        if first.kind != "unreadable":
            turns[case] = counts[first.kind, first.key] = counts.get((first.kind, first.key), 0) + 1
    return sorted(turns, key=turns.__getitem__)[:_MOST_PICTURES]


def _views(
    finding: CaseFinding, judgement: Judgement, visitor: Visitor, typical: Mapping[str, str | None]
) -> list[View]:
    """Of the suspect, and of its original or a typical case. Steps and a mesh's edges were judged as read."""
    key, graph = _shown_key(finding, visitor), visitor.config.graph
    as_read = finding.step is not None or finding.kind == "too-short"
    as_read |= finding.kind == "isolated" and graph is not None and graph.edges == "mesh"
    other = judgement.originals.get(finding.case) or typical.get(key)
    steps = {finding.case: finding.step, other: judgement.original_steps.get(finding.case, finding.step)}
    views = []
    for case in filter(None, (finding.case, other)):
        step, course = steps[case], judgement.visits[case].course
        if course:
            step = course.telling_step(visitor.targets) if step is None else min(step, len(course.times) - 1)
        views.append(View(case, key, step or 0, as_read))
    return views


def _shown_key(finding: CaseFinding, visitor: Visitor) -> str:
    """The field that colours a picture: the finding's own, or else an output on its points."""
    fields = spec_fields(visitor.config.data_specs)
    own = fields.get(finding.key or "")
    if finding.key and own and own.domain and own.role != "position":
        return finding.key
    needed = visitor.config.sample_fields()
    near = [
        key for key, each in fields.items() if each.domain and (own and own.domain) in (None, each.domain)
    ]
    return min(near, key=lambda key: (key not in needed, fields[key].role != "output", fields[key].width))


def _typical(cohort: Cohort, audit: Audit) -> str | None:
    sound = cohort.only(~cohort.among(audit.suspects))
    if not sound:
        return None
    ranks = [np.argsort(np.argsort(each)) for each in (sound.spread, sound.mean[:, 0], sound.rows)]
    return str(sound.cases[np.abs(np.array(ranks) - len(sound) / 2).sum(axis=0).argmin()])


def _strips(cohort: Cohort, audit: Audit, held_out: frozenset[str]) -> Iterator[_Strip]:
    channels = range(min(cohort.field.width, 3))
    of = {at: f" {cohort.channel(at)}" * (cohort.field.width > 1) for at in channels}
    if cohort.field.domain is None:
        numbers = {f"value{of[at]}": cohort.mean[:, at] for at in channels}
    elif cohort.field.role == "position":
        numbers = {f"extent in{of[at] or ' x'}": cohort.extents[:, at] for at in channels}
        numbers |= {f"middle in{of[at] or ' x'}": (cohort.low + cohort.high)[:, at] / 2 for at in channels}
        numbers["points"] = cohort.rows
    else:
        numbers = {f"mean{of[at]}": cohort.mean[:, at] for at in channels} | {"spread": cohort.spread}
        middle = cohort.quantiles[..., MEDIAN]
        numbers["peak, from the median"] = lengths(np.maximum(cohort.high - middle, middle - cohort.low))
        numbers["roughness"] = cohort.roughness
    is_suspect = cohort.among(each.case for each in audit.findings if each.key == cohort.key)
    is_held = cohort.among(held_out)
    for title, values in numbers.items():
        if (known := np.isfinite(values)).any():
            yield _strip(
                title, cohort.cases[known].tolist(), values[known], is_suspect[known], is_held[known]
            )


def _time_strips(courses: Mapping[str, Course], audit: Audit, held_out: frozenset[str]) -> Iterator[_Strip]:
    suspects = {each.case for each in audit.findings if each.kind in ("too-short", "time-steps")}
    is_suspect, is_held = (np.array([case in chosen for case in courses]) for chosen in (suspects, held_out))
    numbers = {
        "steps": [len(each.times) for each in courses.values()],
        "longest time step": [np.diff(each.times).max(initial=0) for each in courses.values()],
    }
    for title, values in numbers.items():
        yield _strip(title, list(courses), np.array(values, float), is_suspect, is_held)


def _strip(title: str, cases: list[str], values: Floats, is_suspect: Mask, is_held: Mask) -> _Strip:
    """The scale is even within the bulk, and logarithmic beyond it, so that both can be seen."""
    bulk = values[~is_suspect] if not is_suspect.all() else values
    low, middle, high = np.quantile(bulk, [0.02, 0.5, 0.98], method="nearest")
    unit = (high - low) / 2 or abs(middle) / 100 or 1

    def stretched(each: Floats) -> Floats:
        return np.asarray(np.arcsinh(np.arcsinh((each - middle) / unit)))

    start, end = min(stretched(values).min(), -1), max(stretched(values).max(), 1)
    places = (stretched(values) - start) / (end - start)
    counts = [np.histogram(places[each], _BINS, (0, 1))[0] for each in (~is_suspect & ~is_held, ~is_suspect)]
    top = max(counts[1].max(), 1)
    bars = [
        (at / _BINS, counts[0][at] / top, counts[1][at] / top) for at in np.flatnonzero(counts[1]).tolist()
    ]
    farthest = sorted(np.flatnonzero(is_suspect).tolist(), key=lambda at: -abs(values[at] - middle))
    dots = [
        _Dot(
            float(places[at]),
            cases[at],
            shown_number(values[at], unit),
            not bulk.min() <= values[at] <= bulk.max(),
        )
        for at in reversed(farthest[:_MOST_DOTS])
    ]
    ticks: list[tuple[float, str]] = []
    for value in (values.min(), values.max(), bulk.min(), bulk.max(), middle):
        place = float((stretched(value) - start) / (end - start))
        if all(abs(place - other) > 0.2 for other, _ in ticks):
            ticks.append((place, shown_number(value, unit if bulk.min() <= value <= bulk.max() else 0)))
    return _Strip(title, bars, dots, ticks)
