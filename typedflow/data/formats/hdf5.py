"""HDF5 and netCDF-4 files, with their links, virtual arrays, raw external storage and hdf5plugin's filters.

HDF5 makes up whatever it does not find, and looks for linked files in the working directory too. So every
format in HDF5 takes its groups from `member` and its arrays from `stored_values`, which refuse:

- a link, virtual array or raw storage whose file or entry is missing or too short;
- an array of which only the first chunks were written, one without chunks that was never written, and a
  virtual one with gaps, unless it declares a fill value;
- in mesh formats, any gap without a declared fill value. In plain HDF5 files other gaps are read as the fill
  value, since that is how a sparse array is stored.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from itertools import islice, product
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from typedflow.data.faults import damaged, file_head, reading, require_room
from typedflow.data.formats.cf_attributes import ATTRIBUTES, PACKING, unpacked
from typedflow.data.formats.entries import EntryReader
from typedflow.data.formats.hdf5_dimensions import axis_names
from typedflow.data.formats.protocol import Index, ShapeCheck
from typedflow.data.kept_mappings import kept_mapping
from typedflow.data.mapped_rows import MAP_FROM_BYTES, MappedFile
from typedflow.data.remembering import held_bytes, remembered_of
from typedflow.data.stamps import Stamp, file_stamp
from typedflow.schema.errors import DataError
from typedflow.schema.wording import quoted
from typedflow.support.extras import needs_extra, unseen_by_mypy
from typedflow.support.lru import Lru

with needs_extra("hdf5", "Reading HDF5 files"):
    import h5py

    from typedflow.data.formats.hdf5_extents import Hdf5Extent

# What netCDF leaves where nothing was written, if a variable has no _FillValue.
NETCDF_FILLS = {
    "f4": 15 * 2.0**119,
    "f8": 15 * 2.0**119,
    "i2": -32767,
    "i4": -(2**31) + 1,
    "i8": -(2**63) + 2,
}
_DEEPEST_SOURCE = 8

# The extents of the arrays that HDF5 has read once, and so checked, by file, stamp and name. An array that
# only HDF5 can read has None.
_extents: Lru[tuple[Path, Stamp, str | None], tuple[Hdf5Extent | None]] = Lru(64 << 20, most=1 << 14)


class Hdf5Reader(EntryReader):
    may_crash = True
    revision = 1

    def files(self) -> list[Path]:
        return with_linked_files(self.path)

    def array(self, name: str | None, block: Sequence[str] = ()) -> object:
        extent = self._extent(name)
        if extent and extent.is_in_one_piece and extent.size < MAP_FROM_BYTES:
            return extent.read(self.path)
        with self._opened() as root:
            return self._part(self._array_node(root, name), name, ())

    def shape(self, name: str | None, rank: int | None = None) -> tuple[int, ...]:
        extent = self._extent(name)
        return extent.shape if extent else super().shape(name, rank)

    def part(self, name: str | None, index: Index, check: ShapeCheck) -> object:
        if (extent := self._extent(name)) is None or self._mapping is None:
            return super().part(name, index, check)
        check(extent.shape)
        content, file = self._mapping
        self.mapped_file = file if extent.is_in_one_piece else None
        return extent.part(content, index)

    @cached_property
    def _stamp(self) -> Stamp:
        return file_stamp(self.path.stat())

    def _extent(self, name: str | None) -> Hdf5Extent | None:
        known = _extents.get((self.path, self._stamp, name))
        return known[0] if known else None

    @cached_property
    def _mapping(self) -> tuple[NDArray[np.uint8], MappedFile] | None:
        found = kept_mapping(str(self.path)) if self.options.mmap and self.options.in_parts else None
        return found if found and file_stamp(found[1].status) == self._stamp else None

    @contextmanager
    def _opened(self) -> Iterator[object]:
        with open_hdf5(self.path) as file:
            yield file

    def _find(self, node: object, name: str) -> object:
        return member(node, name)

    def _axis_names(self, node: object) -> tuple[str, ...]:
        # A scale may have been deleted, or left behind when the array was copied.
        with suppress(KeyError, RuntimeError, ValueError, AttributeError):
            return axis_names(node)
        return ()

    def _part(self, node: object, name: str | None, index: Index) -> object:
        if not isinstance(node, h5py.Dataset):
            return node
        values = stored_values(node, index, may_be_sparse=True)
        attributes = {name: node.attrs[name] for name in ATTRIBUTES if name in node.attrs}
        if (fill := NETCDF_FILLS.get(node.dtype.str[1:])) and node.fillvalue == fill:
            attributes.setdefault("_FillValue", fill)
        if not attributes and not _extents.get(place := (self.path, self._stamp, name)):
            extent = Hdf5Extent.of(node, self.path, with_chunks=self.options.in_parts)
            _extents.put(place, (extent,), held_bytes(extent))
        return unpacked(values, attributes, _label(node))


@contextmanager
def open_hdf5(path: Path) -> Iterator[h5py.File]:
    if (head := file_head(path)).startswith(b"CDF"):
        raise DataError(f'{path}: is netCDF-3, which is not HDF5. Convert it with "nccopy -k nc4".')
    with reading(path, "an HDF5 file"):
        try:
            file = h5py.File(path, "r")
        except OSError as error:
            # From version 3 on, the superblock has flags that a writer sets until it closes the file.
            is_flagged = head.startswith(b"\x89HDF\r\n\x1a\n\x03") and any(flag & 5 for flag in head[11:12])
            if isinstance(error, BlockingIOError):
                raise DataError(
                    f"{path}: is locked by a program that has it open for writing. Read it once that has "
                    "closed it."
                ) from None
            if is_flagged:
                raise DataError(
                    f"{path}: its writer has not closed it. Wait for that. If it was killed, write the file "
                    'again, or keep what it holds with "h5clear -s".'
                ) from None
            raise
        with file:
            yield file


def member(node: object, path: str) -> object:
    """The group or array at a path below `node`, or None."""
    for name in filter(None, path.split("/")):
        if not isinstance(node, h5py.Group):
            return None
        if isinstance(link := node.get(name, getlink=True), h5py.ExternalLink):
            with _source(Path(node.file.filename), link.filename, link.path):
                pass
        node = node.get(name)
    return node


def stored_values(
    dataset: h5py.Dataset, part: tuple[slice, ...] = (), may_be_sparse: bool = False
) -> NDArray[Any]:
    """An array's numbers, or a `part` of them, without CF unpacking. Only `may_be_sparse` allows gaps."""
    if dataset.shape is None:
        raise DataError(f"{_label(dataset)} has no values. Name another array.")
    size = math.prod(dataset.shape) * dataset.dtype.itemsize
    taken = np.broadcast_to(False, dataset.shape)[part].size * dataset.dtype.itemsize
    require_room(
        Path(dataset.file.filename), quoted(dataset.name.lstrip("/")), size if dataset.external else taken
    )
    if dataset.external:
        return _raw_values(dataset, size).view(dataset.dtype).reshape(dataset.shape)[part]
    check = partial(require_whole, dataset, may_be_sparse=may_be_sparse)
    if part and not dataset.is_virtual:
        # Counting all chunks would make a window of a long trajectory cost more than one of a short.
        remembered_of(Path(dataset.file.filename), (dataset.name, may_be_sparse), check)
    else:
        check()
    return dataset[part or ...]


def require_whole(dataset: h5py.Dataset, depth: int = 0, may_be_sparse: bool = False) -> None:
    """Refuse an array with values that were never written, or with a filter that is not installed."""
    properties, shape = dataset.id.get_create_plist(), dataset.shape or ()
    if dataset.is_virtual:
        total, written, unit = math.prod(shape), _mapped_values(dataset, depth), "values"
    elif dataset.chunks:
        total = math.prod(-(-size // chunk) for size, chunk in zip(shape, dataset.chunks, strict=True))
        written, unit = dataset.id.get_num_chunks(), "chunks"
    else:
        total, unit = math.prod(shape), "values"
        written = total if dataset.id.get_storage_size() else 0
    is_sparse = properties.fill_value_defined() == h5py.h5d.FILL_VALUE_USER_DEFINED
    # Only an array in chunks can have gaps.
    if written < total and may_be_sparse and dataset.chunks:
        is_sparse = is_sparse or not _stops_short(dataset, written)
    if written < total and not (is_sparse and properties.get_fill_time() != h5py.h5d.FILL_TIME_NEVER):
        raise DataError(
            f"{_label(dataset)} has {total:,} {unit}, of which {total - written:,} were never written, as "
            "when a run is stopped. Write it again. If the gaps stand for a number, create the array with "
            'that as its fill value, as with h5py\'s "fillvalue=0".'
        )
    for code, _, _, name in map(properties.get_filter, range(properties.get_nfilters())):
        if not h5py.h5z.filter_avail(code):
            with needs_extra("hdf5", f"The compression of {dataset.file.filename}"):
                unseen_by_mypy("hdf5plugin")
        if not h5py.h5z.filter_avail(code):
            raise DataError(
                f"{_label(dataset)} is compressed by the filter {code} ({name.decode(errors='replace')})"
                ', which is not installed. Set HDF5_PLUGIN_PATH to its folder, or run "h5repack -f GZIP=4".'
            )


def _stops_short(dataset: h5py.Dataset, written: int) -> bool:
    """Whether the chunks that were written are just the first along some axis, as a stopped run leaves."""
    sizes = zip(dataset.shape or (), dataset.chunks or (), strict=True) if written else ()
    axes = [range(0, size, chunk)[:written] for size, chunk in sizes]
    for slowest in range(len(axes)):
        firsts = islice(product(*axes[slowest:], *axes[:slowest]), written)
        starts = ((*each[-slowest:], *each[:-slowest]) for each in firsts)
        if all(dataset.id.get_chunk_info_by_coord(start).size for start in starts):
            return True
    return False


def _mapped_values(virtual: h5py.Dataset, depth: int) -> int:
    """How many values of a virtual array its sources give."""
    count = 0
    for region, file, name, taken in virtual.virtual_sources():
        with _source(Path(virtual.file.filename), file, name) as source:
            if not isinstance(source, h5py.Dataset) or source.external or depth > _DEEPEST_SOURCE:
                raise DataError(
                    f"{_label(virtual)} is mapped from {quoted(name)} of {file}, which holds no values "
                    "itself. Map it from the arrays that do."
                )
            shape, wanted = source.shape or (), _selected(region)
            if wanted and taken.get_select_type() == h5py.h5s.SEL_HYPERSLABS:
                last = taken.get_select_bounds()[1]
                fits = len(last) == len(shape) and all(np.less(last, shape))
            else:
                fits = wanted in (0, math.prod(shape))
            if not fits:
                raise DataError(
                    f"{_label(source)} has the shape {list(shape)}, which does not fit its part of "
                    f"{virtual.file.filename}. Write the two again."
                )
            if _packing(source) and _packing(source) != _packing(virtual):
                raise DataError(
                    f"{_label(source)} is packed otherwise than the virtual array in {virtual.file.filename}."
                    " Give both the same scale_factor and add_offset."
                )
            require_whole(source, depth + 1)
            count += wanted or math.prod(shape)
    return count


def _selected(region: Any) -> int:
    """The number of values in a selection, or 0 for one without an end."""
    with suppress(RuntimeError, ValueError):
        if region.is_regular_hyperslab() and h5py.h5s.UNLIMITED in sum(region.get_regular_hyperslab(), ()):
            return 0
    return int(region.get_select_npoints())


def _packing(dataset: h5py.Dataset) -> Mapping[str, object]:
    return {name: np.ravel(dataset.attrs[name]).tolist() for name in PACKING if name in dataset.attrs}


def _raw_values(dataset: h5py.Dataset, size: int) -> NDArray[np.uint8]:
    parts, owner = [np.empty(0, np.uint8)], Path(dataset.file.filename)
    for name, offset, length in dataset.external or ():
        if count := min(length, size):
            path = require_linked_file(owner, name)
            if path.stat().st_size < offset + count:
                file_head(path)
                raise damaged(path, f"{owner} has values in its first {offset + count:,} bytes")
            parts.append(np.fromfile(path, np.uint8, count, offset=offset))
            size -= count
    return np.concatenate(parts)


@contextmanager
def _source(owner: Path, file: str, name: str) -> Iterator[object]:
    """What a link or a virtual array in `owner` leads to."""
    with open_hdf5(path := require_linked_file(owner, file)) as opened:
        if (node := member(opened, name)) is None:
            raise DataError(f"{owner}: its values lie in {quoted(name)} of {path}, which has no such entry.")
        yield node


def require_linked_file(owner: Path, name: str) -> Path:
    if not (path := _linked_path(owner, name)).exists():
        raise DataError(f"{owner}: its values lie in {path}, which is missing. Copy that too.")
    return path


def _linked_path(owner: Path, name: str) -> Path:
    """The file that `owner` names. As in HDF5, an absolute path that is gone stands for its last part."""
    path = owner if name == "." else owner.parent / name
    return owner.parent / path.name if Path(name).is_absolute() and not path.exists() else path


def _label(dataset: h5py.Dataset) -> str:
    return f"{dataset.file.filename}: {quoted(dataset.name.lstrip('/'))}"


def with_linked_files(path: Path) -> list[Path]:
    """A file, and those that its links and virtual arrays lead to. Only HDF5 files are looked into."""
    found = {path.resolve(): path}
    waiting = [path]
    while waiting:
        if (file := waiting.pop()).is_file() and h5py.is_hdf5(file):
            for linked in (
                _linked_path(file, name) for name in remembered_of(file, "links", partial(_linked, file))
            ):
                if found.setdefault(linked.resolve(), linked) is linked and linked is not file:
                    waiting.append(linked)
    return list(found.values())


def _linked(path: Path) -> list[str]:
    names: list[str] = []

    def visit(name: str, link: object) -> None:
        if isinstance(link, h5py.ExternalLink):
            names.append(link.filename)
        elif isinstance(link, h5py.HardLink) and isinstance(node := file[name], h5py.Dataset):
            names.extend(other for _, other, _, _ in (node.virtual_sources() if node.is_virtual else ()))
            names.extend(raw for raw, _, _ in node.external or ())

    with open_hdf5(path) as file:
        file.visititems_links(visit)
    return names
