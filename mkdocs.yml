site_name: replicability
strict: true
theme:
  name: readthedocs
  highlightjs: false
exclude_docs: "*.py"
hooks: [docs/hooks.py]
validation:
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            docstring_style: numpy
            docstring_options: {warnings: false}
            filters: public
            show_root_heading: true
            show_root_full_path: false
            show_bases: false
            show_source: false
nav:
  - index.md
  - one-effect.md
  - genome.md
  - layouts.md
  - genes.md
  - batch-report.md
  - model.md
  - terms.md
  - choices.md
  - classical.md
  - files.md
  - ecosystem.md
  - limits.md
  - replibayes.md
  - command.md
  - api.md
  - validation.md
  - benchmarks.md
  - architecture.md
  - derivations.md
  - mixture.md
