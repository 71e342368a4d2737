"""HDF5 files, and the other files that they link to."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from typedflow.data.faults import file_head, reading
from typedflow.data.formats.entries import EntryReader
from typedflow.schema.errors import DataError
from typedflow.support.extras import needs_extra

with needs_extra("hdf5", "Reading HDF5 files"):
    import h5py


class Hdf5Reader(EntryReader):
    def files(self) -> list[Path]:
        return with_linked_files(self.path)

    @contextmanager
    def _opened(self) -> Iterator[object]:
        with open_hdf5(self.path) as file:
            yield file

    def _values(self, node: object) -> object:
        if not isinstance(node, h5py.Dataset):
            return node
        # HDF5 gives the fill value for the rows of a file that is missing.
        for path in _parts(node) if node.is_virtual else ():
            if not path.exists():
                raise DataError(f"{self.path}: its values lie in {path}, which is missing. Copy that too.")
        return node[...]


@contextmanager
def open_hdf5(path: Path) -> Iterator[h5py.File]:
    file_head(path)
    with reading(path, "an HDF5 file"), h5py.File(path, "r") as file:
        yield file


def with_linked_files(path: Path) -> list[Path]:
    """A file, and those that its links and virtual arrays lead to. Only HDF5 files are looked into."""
    found = {path.resolve(): path}
    waiting = [path]
    while waiting:
        if (file := waiting.pop()).is_file() and h5py.is_hdf5(file):
            for linked in _linked(file):
                if found.setdefault(linked.resolve(), linked) is linked:
                    waiting.append(linked)
    return list(found.values())


def _linked(path: Path) -> list[Path]:
    found: list[Path] = []

    def visit(name: str, link: object) -> None:
        if isinstance(link, h5py.ExternalLink):
            found.append(path.parent / link.filename)
        elif isinstance(link, h5py.HardLink) and isinstance(node := file[name], h5py.Dataset):
            found.extend(_parts(node))

    with open_hdf5(path) as file:
        file.visititems_links(visit)
    return found


def _parts(dataset: h5py.Dataset) -> list[Path]:
    """The other files that hold an array's values."""
    names = [source.file_name for source in dataset.virtual_sources()] if dataset.is_virtual else []
    names += [name for name, _, _ in dataset.external or ()]
    return [Path(dataset.file.filename).parent / name for name in names if name != "."]
