"""Two unit squares side by side in an Exodus file, each a block of its own, at two times."""

import numpy as np
from scipy.io import netcdf_file

X, Y = np.float64([0, 1, 2, 0, 1, 2]), np.float64([0, 0, 0, 1, 1, 1])


def write(
    path,
    nodal=(),
    elemental=(),
    overall=(),
    x=X,
    left=(1, 2, 5, 4),
    right=(2, 3, 6, 5),
    kind="QUAD4",
    z=False,
):
    """Values are those of the last time, and are 0 at the first. A block's None means that it has none."""
    nodal, elemental, overall = dict(nodal), dict(elemental), dict(overall)
    with netcdf_file(path, "w") as file:
        file.api_version = file.version = np.float32(5.1)
        file.floating_point_word_size, file.file_size, file.title = np.int32(8), np.int32(1), "plate"
        sizes = {"time_step": None, "len_string": 33, "len_name": 33, "len_line": 81, "four": 4}
        sizes |= {"num_dim": 2 + z, "num_nodes": len(x), "num_elem": 2, "num_el_blk": 2}
        sizes |= {f"num_el_in_blk{n}": 1 for n in (1, 2)} | {f"num_nod_per_el{n}": len(left) for n in (1, 2)}
        kinds = {"nod": nodal, "elem": elemental, "glo": overall}
        for name, size in (
            sizes | {f"num_{kind}_var": len(each) for kind, each in kinds.items() if each}
        ).items():
            file.createDimension(name, size)

        def put(name, kind, axes, values, /, **attributes):
            variable = file.createVariable(name, kind, axes.split())
            variable[:] = values
            for key, value in attributes.items():
                setattr(variable, key, value)

        def names(name, axis, each):
            put(name, "c", f"{axis} len_name", np.array(list(each), "S33").view("S1").reshape(-1, 33))

        def history(name, axis, last):
            put(name, "d", f"time_step {axis}", np.outer([0, 1], last))

        put("time_whole", "d", "time_step", [0, 0.1])
        put("eb_status", "i", "num_el_blk", [1, 1])
        put("eb_prop1", "i", "num_el_blk", [1, 2], name="ID")
        names("eb_names", "num_el_blk", ["left", "right"])
        for axis, values in zip("xyz"[: 2 + z], (x, np.resize(Y, len(x)), 0 * x), strict=False):
            put(f"coord{axis}", "d", "num_nodes", values)
        for n, corners in ((1, left), (2, right)):
            put(f"connect{n}", "i", f"num_el_in_blk{n} num_nod_per_el{n}", [corners], elem_type=kind)
        for place, each in kinds.items():
            if each:
                names(f"name_{place}_var", f"num_{place}_var", each)
        for number, values in enumerate(nodal.values(), 1):
            history(f"vals_nod_var{number}", "num_nodes", values)
        for number, values in enumerate(elemental.values(), 1):
            for n, value in enumerate(values, 1):
                if value is not None:
                    history(f"vals_elem_var{number}eb{n}", f"num_el_in_blk{n}", [value])
        if overall:
            history("vals_glo_var", "num_glo_var", list(overall.values()))
    return path
