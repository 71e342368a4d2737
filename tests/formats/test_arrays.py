import base64
import io
import json
import shutil
import struct
import subprocess
import sys
import zipfile

import h5py
import hdf5plugin
import numpy as np
import pytest
import torch
import zarr

from tests.aero_data.cases import fault, surface_config
from typedflow.aero import open_dataset
from typedflow.data import faults
from typedflow.data.formats import open_file
from typedflow.data.formats.arrays import load

NAN = np.nan


def read(path, name="p"):
    return np.asarray(open_file(path).array(name))


def in_hdf5(folder, values, attributes):
    with h5py.File(folder / "f.h5", "w") as file:
        file.create_dataset("p", data=values).attrs.update(attributes)
    return folder / "f.h5"


def in_zarr(folder, values, attributes, version=3, **options):
    group = zarr.open_group(folder / "f.zarr", mode="w", zarr_format=version)
    group.create_array("p", shape=values.shape, dtype=values.dtype, attributes=attributes, **options)[:] = (
        values
    )
    return folder / "f.zarr"


@pytest.mark.parametrize("write", [in_hdf5, in_zarr])
@pytest.mark.parametrize(
    ("stored", "attributes", "meant"),
    [
        (np.int16([-2500, 0]), {"scale_factor": 0.01, "add_offset": 101325.0}, [101300, 101325]),
        (np.int16([30000, -1]), {"scale_factor": 2, "_FillValue": -1}, [60000, NAN]),
        (np.float32([1, 1e20]), {"missing_value": 1e20}, [1, NAN]),
        (np.int32([1, -8, -9]), {"missing_value": [-8, -9]}, [1, NAN, NAN]),
        (np.float32([0.1, 0.3, 0.4]), {"valid_range": [0.1, 0.3]}, np.float32([0.1, 0.3, NAN])),
        (np.int16([-1, 5, 11]), {"valid_min": 0, "valid_max": 10, "scale_factor": 10.0}, [NAN, 50, NAN]),
        (np.int16([-1, 5, 11]), {"valid_range": [0.0, 100.0], "scale_factor": 10.0}, [NAN, 50, NAN]),
        (np.int8([-2, -1]), {"_Unsigned": "true", "_FillValue": -1}, [254, NAN]),
        (np.float64([0, 1]), {"_FillValue": "NaN", "units": "Pa"}, [0, 1]),
    ],
)
def test_the_values_that_the_cf_conventions_mean(tmp_path, write, stored, attributes, meant):
    np.testing.assert_array_equal(read(write(tmp_path, stored, attributes)), meant)


def test_a_scale_that_is_no_number_is_refused(tmp_path):
    assert '"scale_factor" = kPa' in fault(lambda: read(in_hdf5(tmp_path, [1], {"scale_factor": "kPa"})))


def test_the_fill_values_of_xarray_and_netcdf(tmp_path):
    text = base64.b64encode(struct.pack("<d", -999)).decode()
    np.testing.assert_array_equal(
        read(in_zarr(tmp_path, np.float32([1, -999]), {"_FillValue": text})), [1, NAN]
    )
    named = {"_ARRAY_DIMENSIONS": ["x"]}
    for attributes, fill, meant in (named, -9, [0, NAN]), (named, 0, [0, -9]), ({}, -9, [0, -9]):
        path = in_zarr(tmp_path, np.int16([0, -9]), attributes, 2, fill_value=fill)
        np.testing.assert_array_equal(read(path), meant)
    with h5py.File(tmp_path / "f.h5", "w") as file:
        file.create_dataset("p", (2,), "f4", fillvalue=9.969209968386869e36)[0] = 1
    np.testing.assert_array_equal(read(tmp_path / "f.h5"), [1, NAN])


def test_an_hdf5_array_that_stops_short_needs_a_fill_value(tmp_path):
    with h5py.File(path := tmp_path / "f.h5", "w") as file:
        file.create_dataset("p", (5,), "f4", chunks=(2,))[:2] = 1
        file.create_dataset("turned", (3, 5), "f4", chunks=(1, 2))[:, :2] = 1
        file.create_dataset("blank", (5,), "f4")
        file.create_dataset("filled", (5,), "f4", fillvalue=0)
        file.create_dataset("island", (5,), "f4", chunks=(2,))[2] = 1
        file.create_dataset("sparse", (5,), "f4", chunks=(2,), fillvalue=0)[:2] = 1
        file.create_dataset("zeros", data=np.zeros(5), chunks=(2,))
    assert "3 chunks, of which 2 were never written" in fault(lambda: read(path))
    assert "9 chunks, of which 6 were never written" in fault(lambda: read(path, "turned"))
    assert "5 values, of which 5 were never written" in fault(lambda: read(path, "blank"))
    assert read(path, "filled").tolist() == [0] * 5
    assert read(path, "island").tolist() == [0, 0, 1, 0, 0]
    assert read(path, "sparse").tolist() == [1, 1, 0, 0, 0]
    assert read(path, "zeros").tolist() == [0] * 5


@pytest.mark.parametrize("version", [2, 3])
def test_a_sparse_zarr_array_is_sound_and_a_lost_chunk_is_not(tmp_path, version):
    path = in_zarr(tmp_path, np.float32([0, 0, 1, 2]), {}, version, chunks=(2,))
    assert read(path).tolist() == [0, 0, 1, 2]
    (chunk,) = path.rglob("1")
    chunk.write_bytes(b"")
    assert "cut short" in fault(lambda: read(path))
    chunk.unlink()
    chunk.symlink_to("nowhere")
    assert "nowhere, which is missing" in fault(lambda: read(path))


def test_zarr_metadata_is_the_arrays_own(tmp_path):
    zarr.consolidate_metadata(path := in_zarr(tmp_path, np.float32([1, 2]), {}, 2))
    zarr.open_array(path / "p").append(np.float32([3]))
    assert read(path).tolist() == [1, 2, 3]
    metadata = json.loads((path / "p" / ".zarray").read_text())
    (path / "p" / ".zarray").write_text(json.dumps({**metadata, "compressor": {"id": "pickle"}}))
    assert "pickle" in fault(lambda: read(path))


def virtual(folder, source, rows=2, part=slice(None), **options):
    with h5py.File(folder / "part.h5", "w") as file:
        file.update(source)
    layout = h5py.VirtualLayout((rows,), "f8")
    layout[:2] = h5py.VirtualSource("part.h5", "q", (2,) if part == slice(None) else (4,))[part]
    with h5py.File(folder / "f.h5", "w") as file:
        file.create_virtual_dataset("p", layout, **options)
    return folder / "f.h5"


def test_a_virtual_array_needs_all_of_its_sources(tmp_path):
    assert read(virtual(tmp_path, {"q": [1.0, 2]})).tolist() == [1, 2]
    assert read(virtual(tmp_path, {"q": [1.0, 2, 3, 4]}, part=slice(2, 4))).tolist() == [3, 4]
    assert read(virtual(tmp_path, {"q": [1.0, 2]}, 3, fillvalue=7)).tolist() == [1, 2, 7]
    assert "no such entry" in fault(lambda: read(virtual(tmp_path, {"other": [1.0, 2]})))
    assert "does not fit" in fault(lambda: read(virtual(tmp_path, {"q": [1.0]})))
    assert "does not fit" in fault(lambda: read(virtual(tmp_path, {"q": [1.0, 2, 3]}, part=slice(2, 4))))
    assert "1 were never written" in fault(lambda: read(virtual(tmp_path, {"q": [1.0, 2]}, 3)))
    with h5py.File(tmp_path / "part.h5", "a") as file:
        file["q"].attrs["scale_factor"] = 2
    assert "packed otherwise" in fault(lambda: read(tmp_path / "f.h5"))


def test_other_files_lie_beside_the_file_and_not_in_the_working_directory(tmp_path, monkeypatch):
    (case := tmp_path / "case").mkdir()
    for folder, value in ((case, 1.0), (tmp_path, 9.0)):
        monkeypatch.chdir(folder)
        with h5py.File("f.h5", "w") as file, h5py.File("linked.h5", "w") as linked:
            file.create_dataset("p", data=[value, value], external=[("raw.bin", 8, h5py.h5f.UNLIMITED)])
            file["link"], linked["q"] = h5py.ExternalLink("linked.h5", "q"), [value]
    assert read(case / "f.h5").tolist() == [1, 1]
    assert read(case / "f.h5", "link").tolist() == [1]
    (case / "raw.bin").write_bytes(bytes(16))
    assert "cut short" in fault(lambda: read(case / "f.h5"))
    (case / "linked.h5").unlink()
    assert "linked.h5, which is missing" in fault(lambda: read(case / "f.h5", "link"))


def test_a_file_that_is_being_written_is_not_called_damaged(tmp_path):
    program = (
        "import h5py; f = h5py.File('f.h5', 'w', libver='latest'); f.flush(); print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program], cwd=tmp_path, **pipes) as writer:
        writer.stdout.readline()
        message = fault(lambda: read(tmp_path / "f.h5"))
        writer.kill()
    assert "is locked by a program" in message
    assert "has not closed it" in fault(lambda: read(tmp_path / "f.h5"))


def test_compression_filters_are_read_or_named(tmp_path):
    with h5py.File(path := tmp_path / "f.h5", "w") as file:
        file.create_dataset("p", data=np.ones(999), **hdf5plugin.Zstd())
        own = file.create_dataset("own", (1,), "u1", compression=40000, allow_unknown_filter=True)
        own.id.write_direct_chunk((0,), b"1")
    assert h5py.h5z.unregister_filter(hdf5plugin.ZSTD_ID)
    with pytest.MonkeyPatch.context() as patch:
        # So that the reader's own import is what registers the filters.
        for name in [name for name in sys.modules if name.startswith("hdf5plugin")]:
            patch.delitem(sys.modules, name)
        assert read(path).sum() == 999
    assert "filter 40000" in fault(lambda: read(path, "own"))


def npz_declaring(path, shape):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f4", "fortran_order": False, "shape": shape})
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("p.npy", header.getvalue())
    return path


def test_a_huge_array_is_refused_before_it_is_read(tmp_path):
    npz_declaring(tmp_path / "f.npz", (10**15,))
    with h5py.File(tmp_path / "f.h5", "w") as file:
        file.create_dataset("p", (10**15,), "f4", chunks=(16,), fillvalue=0)
    zarr.open_group(tmp_path / "f.zarr", mode="w").create_array(
        "p", shape=(10**15,), dtype="f4", chunks=(16,)
    )
    torch.save({"p": torch.zeros(1).expand(10**15)}, tmp_path / "f.pt")
    for path in tmp_path.iterdir():
        assert "would take 4,000,000.0 GB" in fault(lambda: read(path))  # noqa: B023
        assert open_file(path).arrays()[0].rows == 10**15


@pytest.mark.parametrize("name", ["f.npy", "f.pt"])
def test_only_a_copy_must_fit_in_memory(tmp_path, monkeypatch, name):
    values = torch.zeros(1_000_000)
    np.save(tmp_path / name, values.numpy()) if name == "f.npy" else torch.save(values, tmp_path / name)
    monkeypatch.setattr(faults, "machine_memory", lambda: 3_000_000)
    assert len(load(tmp_path / name)) == len(values)
    assert "would take" in fault(lambda: load(tmp_path / name, mmap=False))


@pytest.mark.parametrize("zipped", [True, False])
def test_pickled_objects_are_told_from_damage(tmp_path, zipped):
    np.savez(tmp_path / "f.npz", p=np.array([{}]))
    torch.save({"p": np.ones(3)}, tmp_path / "f.pt", _use_new_zipfile_serialization=zipped)
    for path in tmp_path.iterdir():
        assert "pickled objects" in (message := fault(lambda: read(path)))  # noqa: B023
        assert "damaged" not in message
    (tmp_path / "f.pt").write_bytes(b"\x80\x02\xff\xff")
    for path in (tmp_path / "f.pt", npz_declaring(tmp_path / "f.npz", (4,))):
        assert "cut short" in (message := fault(lambda: read(path)))  # noqa: B023
        assert "pickled objects" not in message


def test_an_array_with_a_column_for_each_point(tmp_path):
    def positions(values, **source):
        shutil.rmtree(tmp_path / "a", ignore_errors=True)
        (tmp_path / "a").mkdir()
        np.save(tmp_path / "a" / "f.npy", values)
        return open_dataset(surface_config(tmp_path, "f.npy", {}, position=source))[0]["surface_position"]

    values = np.random.default_rng(0).random((4, 500), np.float32)
    assert "its 500 columns are the rows" in fault(lambda: positions(values))
    assert "would give 4 points" in fault(lambda: positions(values, columns=[0, 1, 2]))
    assert np.array_equal(positions(values, transpose=True, columns=[0, 1, 2]), values[:3].T)
    assert np.array_equal(positions(values, transpose=False, columns=[0, 1, 2]), values[:, :3])
    assert np.array_equal(positions(values.T, columns=[0, 1, 2]), values[:3].T)
