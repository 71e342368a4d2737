import numpy as np
import pytest
import pyvista
from vtkmodules.vtkIOImage import vtkNIFTIImageWriter

from tests.aero_data import solver_files
from tests.aero_data.cases import fault
from tests.formats.reading import everything, mesh_of, misread_cuts, saved, values_of

NRRD = b"NRRD0004\ntype: uchar\ndimension: 4\nsizes: 2 1 1 1\nencoding: raw\n%s\n\1\2"
KINDS = b"kinds: vector domain domain domain\n"


def test_no_avs_file_that_lacks_lines_is_misread(tmp_path):
    path = tmp_path / solver_files.avs(tmp_path, (1, 2))["file"]
    ends = np.cumsum([len(line) for line in path.read_bytes().splitlines(keepends=True)])
    assert misread_cuts(path, lambda: everything(path), ends) == []


def test_nifti_values_are_scaled(tmp_path):
    image, writer = pyvista.ImageData(dimensions=(2, 1, 1)), vtkNIFTIImageWriter()
    image["a"] = np.int16([1, 2])
    writer.SetInputData(image)
    writer.SetFileName(str(tmp_path / "m.nii"))
    writer.SetRescaleSlope(0.5)
    writer.SetRescaleIntercept(10)
    writer.Write()
    assert values_of(tmp_path / "m.nii", "NIFTI") == [10.5, 11]


def test_nrrd_that_names_its_axes(tmp_path):
    assert values_of(saved(tmp_path / "m.nrrd", NRRD % KINDS), "ImageFile") == [[1, 2]]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("m.inp", "*Heading\n*Node\n1, 0., 0., 0.\n", "is not AVS UCD"),
        ("m.inp", "2000000000 0 0 0 0\n1 0 0 0\n", "fewer lines than it declares"),
        ("m.cas", "(2 2)\n(10 (0 1 4 0 2))\n(10 (1 1 4 1 2)(\n0 0\n1 0\n", "last section is not closed"),
        ("m.nrrd", NRRD % b"", "first axis has under 10 points"),
        ("m.nrrd", (NRRD % KINDS)[:-1], "cut short"),
    ],
    ids=range(5),
)
def test_refusals_name_their_cause(tmp_path, name, content, cause):
    assert cause in fault(lambda: mesh_of(saved(tmp_path / name, content)))
