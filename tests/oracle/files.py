"""Writes a scenario's cases and its config."""

from pathlib import Path

import numpy as np
import pyvista
import torch

from .reference.fields import FIELDS, Case
from .reference.scenario import Scenario


def case_name(number: int) -> str:
    return f"run_{number}"


def make_config(scenario: Scenario) -> dict:
    dataset = {
        "root": "cases",
        "splits": {"test": [case_name(len(scenario.rows) - 1)]},
        "fields": {key: _source_of(key, scenario) for key in scenario.stored_keys},
    }
    return {
        "data_specs": make_spec(scenario),
        "transforms": [step.entry(scenario.keys) for step in scenario.transforms],
        "augmentations": [step.entry(scenario.keys) for step in scenario.augmentations],
        **scenario.options,
        **({"dataset_statistics": "stats.yaml"} if scenario.options.get("normalize") else {}),
        "dataset": dataset | ({"origin": scenario.origin} if scenario.origin else {}),
    }


def make_spec(scenario: Scenario) -> dict:
    def widths(role: str, domain: str | None = None) -> dict[str, int]:
        prefix = f"{domain}_" if role == "output" else ""
        keys = scenario.keys_of(role, domain)
        return {key.removeprefix(prefix): FIELDS[key].width(scenario.dim) for key in keys}

    def filled(**sections: dict) -> dict:
        return {name: section for name, section in sections.items() if section}

    domains = {
        domain: filled(
            output_dims=widths("output", domain),
            feature_dim=widths("feature", domain),
            auxiliary_dims=widths("auxiliary", domain),
        )
        for domain in scenario.domains
    }
    return {"position_dim": scenario.dim} | filled(
        domains=domains,
        conditioning_dims=widths("conditioning"),
        global_output_dims=widths("global"),
        kinds={key: FIELDS[key].kind for key in scenario.keys if FIELDS[key].role != "position"},
    )


def _source_of(key: str, scenario: Scenario) -> dict:
    field, suffix = FIELDS[key], scenario.file_format.partition("_")[0]
    if suffix == "npz":
        return {"file": "case.npz", "array": key}
    if suffix == "vtp":
        mesh = {"file": f"{field.domain or scenario.domains[0]}.vtp"}
        return mesh if field.role == "position" else {**mesh, "array": key}
    return {"file": f"{key}.{suffix}"}


def positions_in_file(case: Case, domain: str, scenario: Scenario) -> np.ndarray:
    return case[f"{domain}_position"] + (scenario.origin or 0)


def pad_to_3d(positions: np.ndarray) -> np.ndarray:
    return np.pad(positions, [(0, 0), (0, 3 - positions.shape[1])])


def write_case(folder: Path, case: Case, scenario: Scenario) -> None:
    folder.mkdir(parents=True)
    dtype = np.float64 if scenario.file_format == "npy_float64" else np.float32
    arrays = {key: case[key].astype(dtype) for key in scenario.stored_keys}
    if scenario.origin:
        arrays |= {
            f"{domain}_position": positions_in_file(case, domain, scenario) for domain in scenario.domains
        }
    if scenario.file_format == "npz":
        np.savez(folder / "case.npz", **arrays)
    elif scenario.file_format.startswith("vtp"):
        _write_meshes(folder, arrays, scenario)
    else:
        for key, values in arrays.items():
            if scenario.file_format == "pt":
                torch.save(torch.from_numpy(values), folder / f"{key}.pt")
            else:
                np.save(folder / f"{key}.npy", values)


def _write_meshes(folder: Path, arrays: Case, scenario: Scenario) -> None:
    for domain in scenario.domains:
        # Each point is a cell too, so cell data has the same positions.
        mesh = pyvista.PolyData(pad_to_3d(arrays[f"{domain}_position"]))
        on_rows = mesh.cell_data if scenario.file_format == "vtp_cells" else mesh.point_data
        for key, values in arrays.items():
            if FIELDS[key].domain is None:
                mesh.field_data[key] = values
            elif FIELDS[key].domain == domain and FIELDS[key].role != "position":
                on_rows[key] = values
        mesh.save(folder / f"{domain}.vtp")
