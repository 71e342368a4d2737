- id: typedflow-check
  name: typedflow check
  description: Check the keys, dtypes and shapes of pipelines and configs, and that generated schemas are current.
  entry: typedflow check
  # It must see the project's own packages, so it runs in the project's environment.
  language: system
  # An edit in one file can break an edge in another, so it checks its targets, not the staged files.
  pass_filenames: false
  # With `args` that name no target, it checks those that `check` lists in pyproject.toml.
  args: ["."]
  # pre-commit sees no files in a commit that only deletes some, and a deleted module breaks edges too.
  always_run: true
