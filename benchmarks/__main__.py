import importlib
import sys

import torch

NAMES = (
    "aero",
    "files",
    "meshes",
    "opening",
    "shuffled",
    "exact",
    "physicsnemo",
    "largest",
    "steps",
    "graphs",
    "well",
    "predict",
    "distance",
    "openfoam",
    "audit",
    "defects",
    "overhead",
    "melodies",
    "growth",
    "plugin",
    "editor",
)

if unknown := set(sys.argv[1:]) - set(NAMES):
    sys.exit(f"No benchmark is named {', '.join(unknown)}. Choose from {', '.join(NAMES)}.")
# As in a DataLoader's worker.
torch.set_num_threads(1)
for name in sys.argv[1:] or NAMES:
    importlib.import_module(f"benchmarks.{name}").main()
