"""Random configs, run through the public interface and held to an oracle that knows only the manual.

    reference/     The oracle, in NumPy and float64. It imports neither typedflow nor torch.
    scenarios.py   A seed's scenario: the fields, steps, counts, storage and loader to combine.
    files.py       Writes a scenario's cases in its file format.
    user_steps.py  A user's stages. Each has a twin of the same name in reference/steps.py.
    trial.py       Sets a scenario up as a user would: files, config, statistics, store, pipeline.
    checks/        One module for each thing that is compared.
    running.py     Runs the checks on a scenario.
    structures/    Scenarios, files and checks for time, graphs and grids, with `predict` and `rollout`.

A row's position and its label each tell which row of which case it is, so every value in a batch can be
traced to its file, whatever was drawn. A refusal passes only where the oracle foresees one.

To add a field, a step or a setting, give it to reference/, let scenarios.py draw it, and list it in
traits.py, which makes sure that the default seeds reach it. For other seeds:

    ORACLE_SEEDS=1000-1500 pytest tests/oracle
"""
