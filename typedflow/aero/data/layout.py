"""Which file of a case holds each key."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from urllib.parse import quote

from pydantic import BaseModel

from typedflow.aero.config import AeroConfig
from typedflow.aero.config.dataset import Association, FieldSource
from typedflow.aero.data.cases import dataset_section, matching
from typedflow.aero.data.faults import naming
from typedflow.aero.data.formats import KEY_SUFFIXES
from typedflow.schema.errors import DataError
from typedflow.schema.wording import did_you_mean, listed, quoted
from typedflow.specs.fields import SampleField, spec_fields
from typedflow.specs.model import ModelDataSpecs

_EXAMPLE_CASES = 3


class SourceMesh(BaseModel):
    file: str
    at: Association


def file_name(name: str, suffix: str) -> str:
    """A file's name for a key or a domain, whatever characters that has."""
    return quote(name, safe="") + suffix


@dataclass(frozen=True)
class Layout:
    """All that is needed to read any case. It is small, as it travels to the workers with each."""

    root: Path
    specs: ModelDataSpecs
    fields: dict[str, SampleField]
    sources: dict[str, FieldSource]
    examples: tuple[str, ...]
    """Training cases, which show whether the rows are points or cells where a case has no arrays."""

    @classmethod
    def of(cls, config: AeroConfig, training_cases: list[str]) -> Self:
        dataset, specs = dataset_section(config), config.data_specs
        return cls(
            dataset.root, specs, spec_fields(specs), dataset.fields, (*training_cases[:_EXAMPLE_CASES],)
        )

    def sources_on(self, domain: str | None) -> dict[str, FieldSource]:
        return {key: source for key, source in self.sources.items() if self.fields[key].domain == domain}

    def declared_association(self, domain: str | None) -> Association | None:
        return next((source.at for source in self.sources_on(domain).values() if source.at), None)

    def find(self, case: str, key: str) -> Path | None:
        """The file that holds a key, if the case has it."""
        folder = self.root / case
        if key not in self.sources:
            found = [path for name in self._file_names(key) if os.path.lexists(path := folder / name)]
        elif os.path.lexists(path := folder / self.sources[key].file):
            found = [path]
        else:
            found = matching(folder, self.sources[key].file)
        if len(found) > 1:
            raise DataError(
                f"{folder}: it could be any of {listed(sorted(path.name for path in found))}. "
                'Name one "file" under "dataset.fields".'
            )
        return found[0] if found else None

    def file(self, case: str, key: str) -> Path:
        path = self.find(case, key)
        if path is None:
            raise self._no_file(case, key)
        if not path.exists():
            raise _broken_link(path)
        return path

    def relative(self, case: str, path: Path) -> str:
        folder = self.root / case
        return (path.relative_to(folder) if path.is_relative_to(folder) else path).as_posix()

    def has(self, case: str, key: str) -> bool:
        with naming(case, key):
            return self.find(case, key) is not None

    def keys_to_read(self, case: str, wanted: dict[str, SampleField]) -> list[str]:
        """The wanted keys, less the optional ones that neither the config lists nor the case has."""
        return [
            key
            for key, field in wanted.items()
            if not field.optional or key in self.sources or self.has(case, key)
        ]

    def keys_to_keep(self, case: str, needed: dict[str, SampleField]) -> list[str]:
        """The needed keys, and every other key of the spec that the case has a file for."""
        required = self.keys_to_read(case, needed)
        found = [key for key in self.fields if key in required or self.has(case, key)]
        placed = {None, *(self.fields[key].domain for key in found if self.fields[key].role == "position")}
        return [key for key in found if self.fields[key].domain in placed]

    def _file_names(self, key: str) -> list[str]:
        return [self.sources[key].file] if key in self.sources else [key + suffix for suffix in KEY_SUFFIXES]

    def _no_file(self, case: str, key: str) -> DataError:
        folder, names = self.root / case, self._file_names(key)
        if folder.is_symlink() and not folder.exists():
            return _broken_link(folder)
        present = sorted(path.name for path in folder.iterdir() if not path.name.startswith("."))
        if not present:
            return DataError(f'{folder} is empty. Add the files, or leave it out of "dataset.cases".')
        return DataError(
            f"{folder} has no file {' or '.join(map(quoted, names))}, only {listed(present)}."
            f'{did_you_mean(names[0], present)} Add the file, or name its "file" under "dataset.fields".'
        )


def _broken_link(path: Path) -> DataError:
    return DataError(f"{path} is a link to {path.readlink()}, which does not exist. Fetch the data.")
