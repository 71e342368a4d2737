import os
import re
import struct
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch

from tests.aero_data.cases import config_of, fault, write_cases
from typedflow.aero import convert, measure, open_dataset
from typedflow.data.formats import arrays
from typedflow.data.formats.arrays import load

VALUES = torch.arange(300_000.0).reshape(-1, 3)
linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's mappings")


@pytest.fixture
def pt(tmp_path):
    return tmp_path / "values.pt"


def test_a_flipped_bit_in_a_pt_file_fails_its_checksum(pt):
    torch.save(VALUES, pt)
    assert torch.equal(load(pt, verify=True), VALUES)
    content = bytearray(pt.read_bytes())
    content[content.index(struct.pack("<f", 250_000)) + 3] ^= 0x20
    pt.write_bytes(content)
    assert "as its checksum shows" in fault(lambda: load(pt, verify=True))


def test_a_pt_file_that_was_saved_without_checksums_is_sound(pt):
    torch.serialization.set_crc32_options(False)
    try:
        torch.save(VALUES, pt)
    finally:
        torch.serialization.set_crc32_options(True)
    assert torch.equal(load(pt, verify=True), VALUES)


@pytest.mark.parametrize("verify", [False, True])
def test_a_deflated_pt_file_is_read(tmp_path, pt, verify):
    values = torch.rand(200_000, 3, generator=torch.Generator().manual_seed(0))
    torch.save(values, plain := tmp_path / "plain.pt")
    with zipfile.ZipFile(plain) as source, zipfile.ZipFile(pt, "w", zipfile.ZIP_DEFLATED) as target:
        for name in source.namelist():
            target.writestr(name, source.read(name))
    assert pt.stat().st_size > arrays.MAP_FROM_BYTES
    assert torch.equal(load(pt, verify=verify), values)


@pytest.mark.filterwarnings("ignore:Detected pickle protocol")
@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize("protocol", [3, 4, 5])
def test_other_pickle_protocols_are_read_or_named(pt, protocol, zipped):
    torch.save(VALUES, pt, pickle_protocol=protocol, _use_new_zipfile_serialization=zipped)
    if protocol == 3:
        assert torch.equal(load(pt), VALUES)
    else:
        message = fault(lambda: load(pt))
        assert f"pickle protocol {protocol}" in message
        assert "damaged" not in message


@pytest.mark.parametrize("job", ["read", "convert", "measure"])
def test_an_older_torch_opens_only_trusted_pt_files(tmp_path, monkeypatch, job):
    root, opened, torch_load = tmp_path / "cases", [], torch.load
    values = write_cases(root, ["a"])["a"]["surface_pressure"]
    (root / "a" / "surface_pressure.npy").unlink()
    torch.save(torch.tensor(values), root / "a" / "surface_pressure.pt")

    def run(**keys):
        config = config_of(root, keys)
        if job == "convert":
            for error in convert(config, tmp_path / f"store_{len(opened)}").failed.values():
                raise error
        else:
            measure(config) if job == "measure" else open_dataset(config)[0]

    monkeypatch.setattr(torch, "load", lambda path, **how: opened.append(path) or torch_load(path, **how))
    monkeypatch.setattr(torch, "__version__", "2.9.1+cpu")
    assert re.search(r"GHSA-63cw-57p8-fm3p.*torch 2\.10.*dataset\.trust_pt_files", fault(run))
    assert not opened
    run(trust_pt_files=True)
    monkeypatch.setattr(torch, "__version__", "2.10.0+cu128")
    run()
    assert len(opened) == 2


@linux
def test_a_npy_file_larger_than_memory_opens(tmp_path):
    memory = sum(map(int, re.findall(r"(?:Mem|Swap)Total: +(\d+)", Path("/proc/meminfo").read_text()))) << 10
    if Path("/proc/sys/vm/overcommit_memory").read_text().strip() == "2":
        pytest.skip("this system reserves memory for every writable mapping")
    # The file is sparse, and takes no room.
    written = np.lib.format.open_memmap(path := tmp_path / "large.npy", "w+", np.float32, (memory // 6, 3))
    written[-1] = 1, 2, 3
    del written
    assert load(path)[-1].tolist() == [1, 2, 3]
    path.unlink()


@linux
def test_a_mapping_ends_with_the_last_tensor_on_it(tmp_path):
    np.save(path := tmp_path / "values.npy", VALUES.numpy())
    row = torch.from_numpy(load(path))[-1]
    assert str(path) in Path("/proc/self/maps").read_text()
    assert torch.equal(row, VALUES[-1])
    del row
    assert str(path) not in Path("/proc/self/maps").read_text()


@pytest.mark.parametrize("suffix", [".npy", ".pt"])
def test_a_copy_outlives_its_file(tmp_path, suffix):
    path = tmp_path / f"values{suffix}"
    np.save(path, VALUES.numpy()) if suffix == ".npy" else torch.save(VALUES, path)
    copy = load(path, mmap=False)
    os.truncate(path, 10)
    assert np.array_equal(copy, VALUES)


@pytest.mark.parametrize("suffix", [".npy", ".pt"])
def test_running_out_of_mappings_names_the_remedy(tmp_path, monkeypatch, suffix):
    def refuse(*arguments):
        raise RuntimeError("unable to mmap 9 bytes from file <x>: Cannot allocate memory (12)")

    path = tmp_path / f"values{suffix}"
    np.save(path, VALUES.numpy()) if suffix == ".npy" else torch.save(VALUES, path)
    monkeypatch.setattr(arrays, "map_file", refuse)
    monkeypatch.setattr(torch.UntypedStorage, "from_file", refuse)
    assert "dataset.mmap: false" in fault(lambda: load(path))
