site_name: typedflow
site_dir: build/site
use_directory_urls: false
hooks: [manual/site.py]

# A broken link or anchor, or a page that the navigation lacks, fails the build.
strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections, navigation.footer, toc.integrate, search.highlight]

extra_css: [docs/site.css]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            extensions: [manual.doctests]
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_labels: false
            show_signature_annotations: true
            merge_init_into_class: true
            separate_signature: true
            filters: ["!^_"]
            docstring_section_style: list
            docstring_options: {warn_missing_types: false, warn_unknown_params: false}

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}

nav:
  - Home: README.md
  - docs/guide.md
  - Pipelines:
      - docs/stages.md
      - docs/built-in-stages.md
      - docs/checking.md
      - docs/editors.md
      - docs/inspecting.md
      - docs/drawing.md
      - docs/dags.md
      - docs/melodies.md
  - Data:
      - docs/init.md
      - docs/data.md
      - docs/formats.md
      - docs/solvers.md
      - docs/axes.md
      - docs/geometry.md
      - docs/splits.md
      - docs/audit.md
      - docs/statistics.md
      - docs/stores.md
  - Surrogates:
      - docs/aero.md
      - docs/steps.md
      - docs/time.md
      - docs/graph-models.md
      - docs/grids.md
      - docs/loading.md
      - docs/clusters.md
      - docs/evaluation.md
      - docs/handover.md
  - Look up:
      - docs/config.md
      - docs/commands.md
      - docs/limits.md
      - docs/performance.md
  - Moving over:
      - docs/from-noether.md
      - docs/from-magenta.md
      - CHANGELOG.md
  - Inside:
      - docs/architecture.md
      - typedflow/mypy/README.md
      - typedflow/lsp/README.md
