"""Writing fields, such as predictions, onto copies of a case's meshes."""

from collections.abc import Iterable, Iterator, Mapping, Sized
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from typedflow.data.config.structure import TimeConfig
from typedflow.data.faults import naming
from typedflow.data.formats.meshes.writing import mesh_bytes, writable
from typedflow.data.layout import Layout
from typedflow.data.result_files import ResultFiles
from typedflow.data.result_meshes import Arrays, ResultMesh, ResultMeshes
from typedflow.data.result_series import MeshSteps, SeriesFiles, times_after
from typedflow.data.store.record import file_name
from typedflow.data.tensors import as_float32
from typedflow.data.windows import Window
from typedflow.schema.errors import DataError
from typedflow.schema.wording import counted, quoted
from typedflow.support.files import atomic_path

Fields = Mapping[str, object]


def write_results(
    layout: Layout,
    case: str,
    fields: Fields | Iterable[Fields],
    *,
    directory: Path,
    file: str | None = None,
    times: Iterable[float] | None = None,
    after: tuple[Window, TimeConfig] | None = None,
) -> list[Path]:
    """A file for each mesh; or a series, for fields that have steps or that come step by step.

    Args:
        layout: Where the case's meshes lie.
        case: Its name.
        fields: Values by name, or such a mapping for each step.
        directory: Where the files go.
        file: The name of the one result, in place of its mesh's.
        times: Those of the steps; by default 1, 2, 3. Without them, only a case in time can have steps.
        after: A window, whose history the steps then follow by default. The mesh at the end of that history
            takes fields without steps.
    """
    present = 0
    if after:
        window, time = after
        present = window.steps[time.history - 1]
        times = times_after(layout, window, time) if times is None else times
    meshes = ResultMeshes(layout, case, present)
    in_time = times is not None or any(field.time_steps for field in layout.fields.values())
    if isinstance(fields, Mapping):
        arrays = _arrays(case, fields, 3 if in_time else 2)
        if not (steps := _steps(case, meshes, arrays) if in_time else []):
            return _write_meshes(ResultFiles(layout, case, directory), meshes, arrays, file, in_time)
        fields = steps
    return _write_series(layout, case, _timed(fields, count(1) if times is None else times), directory, file)


def _write_series(
    layout: Layout, case: str, steps: Iterable[tuple[float, Fields]], directory: Path, file: str | None = None
) -> list[Path]:
    """A .pvd file for each domain, of `steps` that are each a time and its fields. None of them is kept."""
    meshes, results = ResultMeshes(layout, case), ResultFiles(layout, case, directory)
    if file and not file.lower().endswith(".pvd"):
        raise DataError(f"{directory / file} cannot hold steps. End its name in .pvd, or name a folder.")
    series: dict[str, SeriesFiles] = {}
    of_meshes = MeshSteps(layout, case)
    with ExitStack() as files:
        for time, fields in steps:
            on_domains, of_case = _placed(case, meshes, _arrays(case, fields, 2))
            for domain, arrays in on_domains.items():
                if (positions := arrays.pop(layout.specs.position_key(domain), None)) is not None:
                    result, data = meshes.of_domain(domain, 0), meshes.moved_to(domain, positions)
                else:
                    step = of_meshes.at(time, domain) if meshes.moves(domain) else 0
                    result = meshes.of_domain(domain, step)
                    data = result.copy(bare=True)
                if domain not in series:
                    if file and series:
                        raise DataError(f"two meshes are named {quoted(file)}. Name a folder.")
                    path = directory / (file or file_name(domain, ".pvd"))
                    series[domain] = files.enter_context(SeriesFiles(results, path, result.sources))
                result.fill(data, arrays, of_case)
                series[domain].add(time, *writable(data))
    return [each.path for each in series.values()]


def _write_meshes(
    results: ResultFiles, meshes: ResultMeshes, fields: Arrays, file: str | None, bare: bool
) -> list[Path]:
    on_domains, of_case = _placed(results.case, meshes, fields)
    filled: dict[Path, tuple[ResultMesh, Any]] = {}
    for domain, arrays in on_domains.items():
        with naming(results.case, next(iter(arrays or of_case))):
            result = meshes.of_domain(domain)
            if (path := results.directory / (file or result.name)) not in filled:
                results.require_free(path, result.sources)
                if file and path.suffix.lower() not in (suffix := writable(result.mesh.whole)[1], ".vtk"):
                    raise DataError(
                        f"{path} cannot hold this kind of mesh. End its name in {suffix} or .vtk."
                    )
                filled[path] = result, result.copy(bare)
            first, data = filled[path]
            if first.mesh.whole is not result.mesh.whole:
                fix = "Name a folder." if file else "Write each domain to its own folder."
                raise DataError(f"two meshes are named {quoted(path.name)}. {fix}")
            result.fill(data, arrays, of_case)
    with ExitStack() as files:
        for path, (_, data) in filled.items():
            content = mesh_bytes(writable(data)[0], path.suffix, results.mark)
            files.enter_context(atomic_path(path)).write_bytes(content)
    return list(filled)


def _placed(case: str, meshes: ResultMeshes, fields: Arrays) -> tuple[dict[str, Arrays], Arrays]:
    """The fields by their domains, and those that are one value for the case."""
    on_domains: dict[str, Arrays] = {}
    of_case = {}
    for name, values in fields.items():
        with naming(case, name):
            if meshes.is_of_case(name, values.size):
                of_case[name] = values.reshape(1, -1)
            else:
                domain = meshes.find_domain(name, len(values))
                on_domains.setdefault(domain, {})[name] = np.ascontiguousarray(values)
    return on_domains or ({meshes.first_domain(): {}} if of_case else {}), of_case


def _arrays(case: str, fields: Fields, most_axes: int) -> Arrays:
    arrays = {}
    for name, value in fields.items():
        with naming(case, name):
            if not name or not name.isprintable() or set(name) & set('"<>&'):
                raise DataError(
                    'VTK files cannot hold a name that is empty or has a line break or one of "<>&.'
                )
            arrays[name] = values = np.atleast_1d(as_float32(value, "the field"))
            if values.ndim > most_axes or not values.size:
                forms = (
                    "[rows], [rows, width] or [rows, steps, width]"
                    if most_axes > 2
                    else "[rows] or [rows, width]"
                )
                raise DataError(f"has shape {list(values.shape)}. Give {forms}, with no batch axis.")
    return arrays


def _steps(case: str, meshes: ResultMeshes, fields: Arrays) -> list[Arrays]:
    """The fields of each step, if any has steps. One without is the same in all."""
    stepped = {
        name: np.moveaxis(values, -2, 0)
        for name, values in fields.items()
        if values.ndim == 3 or (values.ndim == 2 and meshes.is_of_case(name, values.shape[1], in_time=True))
    }
    first, length = next(((name, len(values)) for name, values in stepped.items()), ("", 0))
    for name, values in stepped.items():
        if len(values) != length:
            with naming(case, name):
                raise DataError(f"has {counted(len(values), 'step')}, but {quoted(first)} has {length}.")
    return [fields | {name: values[step] for name, values in stepped.items()} for step in range(length)]


def _timed(steps: Iterable[Fields], times: Iterable[float]) -> Iterator[tuple[float, Fields]]:
    remaining = iter(times)
    for fields in steps:
        if (time := next(remaining, None)) is None:
            raise DataError('there are more steps than "times". Give one time for each step.')
        yield float(time), fields
    if isinstance(times, Sized) and next(remaining, None) is not None:
        raise DataError('there are fewer steps than "times". Give one time for each step.')
