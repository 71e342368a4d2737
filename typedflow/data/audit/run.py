"""Auditing a data set: one pass, the judgement, and the page."""

import os

from typedflow.data.associations import warn_of_odd_cases
from typedflow.data.audit.findings import Audit, CaseFinding, exclusions
from typedflow.data.audit.verdict import Judgement
from typedflow.data.audit.visit import CaseSketch, Visitor
from typedflow.data.config.protocol import DataConfig
from typedflow.data.own_dataset import OwnDataset
from typedflow.data.sources import FileSource, open_source
from typedflow.data.splits import held_out_cases
from typedflow.data.store.history import derived_keys
from typedflow.data.work import Progress, map_cases, no_progress
from typedflow.support.extras import unseen_by_mypy
from typedflow.support.files import user_path


def audit(
    config: DataConfig,
    *,
    report: str | os.PathLike[str] | None = None,
    workers: int = 0,
    scheduler: str | None = None,
    progress: Progress = no_progress,
    dataset: OwnDataset | None = None,
) -> Audit:
    """The cases of any split that are not like the others after the config's transforms, and why.

    The fewer cases there are, the farther out an odd one must lie. Many odd cases together count as a second
    family, unless a unit, a swap of axes or a flipped sign explains them. Keys under `uneven_scales` are not
    compared by scale or offset, and a held-out case that lacks its targets is judged by its inputs.

    A case is a `duplicate` also if it has exactly another's fields, or is held out with exactly a training
    case's inputs, unless over a tenth of the cases are so. `ended-early` is for files read at `time: last`.

    Every time step of a trajectory is checked for NaN, blow-ups, stalls and overlaps. Otherwise it is judged
    at the time step where its outputs vary most. Not found are a run that goes on as another after a restart,
    a held-out piece that was rounded or thinned in time, and a transform that fails only in some windows.
    Grids and lines are not checked for missing parts.

    Args:
        config: The data spec, the transforms, and the cases with their splits. It needs no statistics.
        report: A self-contained HTML file to write, with each field's spread over the cases and pictures of
            up to 40 suspects, which are read a second time. It needs the `plot` extra.
        workers: Local processes; 0 works in this one.
        scheduler: The address of a Dask scheduler to work on instead.
        progress: Wraps the results as they come, given a description and their number.
        dataset: Your own data set, in place of the config's files.
    """
    # Before the pass, which may take hours.
    page = None if report is None else unseen_by_mypy("typedflow.data.audit.page").Page(user_path(report))
    source, splits, names = open_source(config, dataset)
    cases = splits["all"]
    visitor, visits = Visitor(config, source, frozenset(held_out_cases(splits))), {}
    with map_cases(visitor.visit, cases, workers, scheduler) as results:
        for result, case in zip(progress(results, "Auditing", len(cases)), cases, strict=True):
            visits[case] = (
                result
                if isinstance(result, CaseSketch)
                else CaseSketch([CaseFinding(case, None, "unreadable", str(result))])
            )
    warn_of_odd_cases({case: each.associations for case, each in visits.items()})
    derived = derived_keys(source.layout) if isinstance(source, FileSource) else ()
    judgement = Judgement(config, splits, visits, derived)
    findings = judgement.findings()
    found = Audit(findings, len(cases), *_advice(config, findings, cases, names))
    if page:
        page.write(found, judgement, visitor, workers, scheduler)
    return found


def _advice(
    config: DataConfig, findings: list[CaseFinding], cases: list[str], names: list[str]
) -> tuple[list[str], list[str]]:
    bad = dict.fromkeys(each.case for each in findings if each.kind != "out-of-range")
    if len(bad) == len(cases):
        return [], ["No case is left, so the fault may be the config's."]
    patterns, advice = exclusions(bad, names)
    if any(each.case not in bad for each in findings):
        advice.append("A case that is only out of range may stay: it tests how the model extrapolates.")
    present = config.dataset.exclude if config.dataset else ()
    return [*present, *patterns] if patterns else [], advice
