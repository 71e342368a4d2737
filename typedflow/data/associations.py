"""Whether a domain's rows are a mesh's points or its cells."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from typedflow.data.config.dataset import Association
from typedflow.data.formats import is_known, reader_for
from typedflow.data.open_files import OpenFiles
from typedflow.schema.errors import DataError, warn
from typedflow.schema.wording import listed, quoted


class Associations:
    """Whether each domain of one case has points or cells as its rows. Each is found once."""

    def __init__(self, files: OpenFiles) -> None:
        self._files = files
        self._known: dict[str, Association] = {}

    def of(self, domain: str) -> Association:
        if domain not in self._known:
            self._known[domain] = _association(self._files, domain)
        return self._known[domain]


def _association(files: OpenFiles, domain: str) -> Association:
    """As declared, or as the domain's arrays show. It must not depend on which keys are read."""
    layout = files.layout
    if declared := layout.declared_association(domain):
        return declared
    keys = [key for key, field in layout.fields.items() if field.domain == domain and _in_mesh(files, key)]
    if shown := _shown(files, keys):
        return shown
    faults = []
    for case in layout.examples if keys else ():
        try:
            if case != files.case and (shown := _shown(OpenFiles(layout, case), keys)):
                return shown
        except DataError as error:
            # A bad file fails only its own case.
            faults.append(error)
    # No array is to be found, which is reported best by reading one.
    if any(key in files.keys for key in keys) or not (faults or any(key in layout.sources for key in keys)):
        return "point"
    raise DataError(
        f"the case has none of the arrays of {quoted(domain)}, which would show whether its rows are "
        'points or cells. Add "at: point" or "at: cell" to this key under "dataset.fields".'
        + (f" The training cases do not show it either: {faults[0]}" if faults else "")
    )


def warn_of_odd_cases(rows: Mapping[str, Mapping[str, Association]]) -> None:
    """Warn of the cases whose rows, given by case and domain, are not what most cases have."""
    for domain in dict.fromkeys(domain for domains in rows.values() for domain in domains):
        by_case = {case: domains[domain] for case, domains in rows.items() if domain in domains}
        ((usual, _),) = Counter(by_case.values()).most_common(1)
        if odd := [case for case, at in by_case.items() if at != usual]:
            example = next(case for case, at in by_case.items() if at == usual)
            warn(
                f"The rows of {quoted(domain)} are {by_case[odd[0]]}s in {listed(odd)}, but {usual}s in "
                f'{quoted(example)}. Export all cases alike, and add "at: {usual}" under "dataset.fields" '
                "to refuse any other."
            )


def _in_mesh(files: OpenFiles, key: str) -> bool:
    """Whether a key names arrays in a mesh, even one that this case lacks."""
    if not files.array_names(key):
        return False
    if path := files.layout.find(files.case, key):
        return bool(reader_for(path).associations)
    path = Path(files.layout.source(key).file or files.case)
    return is_known(path) and bool(reader_for(path).associations)


def _shown(files: OpenFiles, keys: list[str]) -> Association | None:
    """Whether the keys' arrays are point or cell data. Files that are read anyway are asked first."""
    layout, case = files.layout, files.case
    paths = {key: path for key in keys if (path := layout.find(case, key))}
    needed = {layout.find(case, key) for key in files.keys} if paths else set()
    shown = None
    for key in sorted(paths, key=lambda key: paths[key] not in needed):
        if shown and paths[key] not in needed:
            break
        mesh = files.mesh(key)
        for name in files.array_names(key):
            found = mesh.associations(name) if mesh else []
            if len(found) > 1:
                raise DataError(
                    f"{paths[key]}: {quoted(name)} is both point data and cell data. "
                    f'Add "at: point" or "at: cell" to {quoted(key)} under "dataset.fields".'
                )
            shown = shown or next(iter(found), None)
    return shown
