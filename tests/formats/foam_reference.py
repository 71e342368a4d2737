"""Writes foam_reference.json: what OpenFOAM itself makes of the cases in foam_cases.py.

With OpenFOAM v2412 on the path: python -m tests.formats.foam_reference
"""

import json
import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from tests.formats.foam_cases import FORCE_CASES, SIDES, WALL_CASES, put

REFERENCE = Path(__file__).with_suffix(".json")
SETTINGS = {
    "system/fvSchemes": "ddtSchemes { default steadyState; } gradSchemes { default Gauss linear; } "
    "divSchemes {} laplacianSchemes {} interpolationSchemes { default linear; } "
    "snGradSchemes { default corrected; }",
    "system/fvSolution": "SIMPLE { pRefCell 0; pRefValue 0; }",
    "constant/transportProperties": "transportModel Newtonian; nu 0.3;",
    "constant/turbulenceProperties": "simulationType laminar;",
}


def post_process(case, command, functions):
    control = "startFrom latestTime; endTime 1; deltaT 1; writeInterval 1; writePrecision 10;"
    for name, text in {**SETTINGS, "system/controlDict": f"{control} functions {{ {functions} }}"}.items():
        put(case / name, "dictionary", text)
    subprocess.run([*command, "-case", case], check=True, stdout=subprocess.DEVNULL)


def sampled(names, patches):
    surfaces = " ".join(f"{name} {{ type patch; patches ({name}); interpolate false; }}" for name in patches)
    return (
        "samples { type surfaces; libs (sampling); surfaceFormat raw; "
        f"fields ({' '.join(names)}); surfaces {{ {surfaces} }} }}"
    )


def samples(case, name, patch):
    return np.loadtxt(case / f"postProcessing/samples/1/{name}_{patch}.raw", ndmin=2)[:, 3:].tolist()


def wall_values(case, write):
    write(case)
    names = sorted(path.name for path in (case / "1").iterdir())
    post_process(case, ["postProcess", "-fields", f"({' '.join(names)})"], sampled(names, SIDES))
    return {f"{name} {patch}": samples(case, name, patch) for name in names for patch in SIDES}


def forces(case, write, patches):
    write(case)
    for name, dimensions in (("p", "0 2 -2"), ("U", "0 1 -1")):
        (case / "1" / name).write_text((case / "1" / name).read_text().replace("[0 0 0", f"[{dimensions}"))
    functions = (
        "shear { type wallShearStress; libs (fieldFunctionObjects); } "
        f"forces {{ type forces; libs (forces); patches ({' '.join(patches)}); rho rhoInf; rhoInf 1; "
        f"CofR (0 0 0); }} {sampled(['wallShearStress'], patches)}"
    )
    post_process(case, ["simpleFoam", "-postProcess"], functions)
    table = next(case.glob("postProcessing/forces/*/force.dat"))
    total, pressure, _ = np.loadtxt(table)[1:].reshape(3, 3).tolist()
    return {"total": total, "pressure": pressure} | {
        patch: samples(case, "wallShearStress", patch) for patch in patches
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        found = {write.__name__: wall_values(Path(folder, write.__name__), write) for write in WALL_CASES}
        found |= {name: forces(Path(folder, name), *each) for name, each in FORCE_CASES.items()}
    REFERENCE.write_text(re.sub(r' (?="[A-Za-z])', "\n", json.dumps(found)) + "\n")
