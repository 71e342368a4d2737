"""`write_vtk` puts each value at its place in the source's coordinates, in the source's order."""

import numpy as np
import pyvista

from ..files import pad_to_3d, positions_in_file
from ..reference.fields import describe
from ..scenarios import is_large
from .comparing import assert_close


def check_written_meshes(trial) -> None:
    scenario, dataset = trial.scenario, trial.open_held_out()
    sample, source = dataset[0], trial.oracle.sources[trial.oracle.held_out]
    # Large meshes take long to write, so they get one field.
    keys = scenario.outputs[:1] if is_large(scenario) else scenario.outputs
    paths = dataset.write_vtk(0, {key: 2 * sample[key] for key in keys}, trial.folder / "results")
    meshes = {path.stem: pyvista.read(path) for path in paths}
    for key in keys:
        domain = describe(key).domain
        if domain is None:
            [values, *_] = [mesh.field_data[key] for mesh in meshes.values() if key in mesh.field_data]
        else:
            mesh = meshes[domain]
            offsets = mesh.points - pad_to_3d(positions_in_file(source, domain, scenario))
            assert_close(offsets, np.zeros_like(offsets), f"the offset of the written {domain}")
            values = (mesh.cell_data if scenario.file_format == "vtp_cells" else mesh.point_data)[key]
        assert_close(np.reshape(values, source[key].shape), 2 * source[key], f"the written {key}")
