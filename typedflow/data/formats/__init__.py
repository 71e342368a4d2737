"""The cases' file formats, behind one reader protocol."""

from collections.abc import Collection
from functools import cache
from importlib import import_module
from pathlib import Path

from typedflow.data.config.dataset import Time
from typedflow.data.formats.protocol import Reader, ReadOptions

# A key without a source is looked for under these.
KEY_SUFFIXES = (".npy", ".pt")

# Each reader, and how its files' names end. A module is imported with its first file, as most need an extra.
_READERS = {
    "entries.ArrayFileReader": ".npy .pt",
    "entries.NpzReader": ".npz",
    "hdf5.Hdf5Reader": ".h5 .hdf5 .nc .nc4",
    "zarr_folders.ZarrReader": ".zarr",
    "matlab.MatlabReader": ".mat",
    "tables.CsvReader": ".csv .tsv",
    "meshes.vtk.xml_files.XmlReader": (
        ".vtp .vtu .vts .vtr .vti .pvtp .pvtu .pvts .pvtr .pvti .vtm .vtmb .vtpd .vtpc"
    ),
    "meshes.vtk.legacy.LegacyReader": ".vtk",
    "meshes.vtk.hdf.VtkHdfReader": ".vtkhdf .hdf",
    "meshes.series.PvdReader": ".pvd",
    "meshes.series.SeriesReader": ".series",
    "meshes.stl.StlReader": ".stl",
    "meshes.ply.PlyReader": ".ply",
    "meshes.vtk.obj.ObjReader": ".obj",
    "meshes.openfoam.OpenFoamReader": ".foam .openfoam controldict",
    "meshes.ensight.EnSightReader": ".case .encas",
    "meshes.cgns.CgnsReader": ".cgns",
    "meshes.fluent.FluentReader": ".cas.h5",
    "meshes.xdmf.XdmfReader": ".xdmf .xmf",
    "meshes.exodus.ExodusReader": ".e .exo .ex2 .exii",
    "meshes.tecplot.TecplotReader": ".tec .dat",
}
_BY_ENDING = {ending: reader for reader, endings in _READERS.items() for ending in endings.split()}
_ANY_OTHER = "meshes.vtk.others.PyVistaReader"


def reader_for(path: Path) -> type[Reader]:
    """The reader of a file, by its name alone."""
    return _imported(_listed_reader(path) or _ANY_OTHER)


def open_file(
    path: Path, time: Time = None, wanted: Collection[str] | None = None, in_trajectory: bool = False
) -> Reader:
    return reader_for(path)(path, ReadOptions(time, wanted, in_trajectory=in_trajectory))


def is_known(path: Path) -> bool:
    """Whether a file's name shows it to be a mesh, an array or a table. PyVista may read others too."""
    return _listed_reader(path) is not None and not path.name.lower().endswith(".dat.h5")


def stem(path: Path) -> str:
    """A file's name without its format's ending, which may be double, as in ".cas.h5"."""
    double = "".join(path.suffixes[-2:])
    return path.name.removesuffix(double) if double.lower() in _BY_ENDING else path.stem


def _listed_reader(path: Path) -> str | None:
    parts = path.name.lower().split(".")
    endings = ["." + ".".join(parts[-2:]), f".{parts[-1]}"] if len(parts) > 1 else parts
    return _BY_ENDING.get(endings[0]) or _BY_ENDING.get(endings[-1])


@cache
def _imported(name: str) -> type[Reader]:
    module, _, attribute = name.rpartition(".")
    reader: type[Reader] = getattr(import_module(f"{__name__}.{module}"), attribute)
    return reader
