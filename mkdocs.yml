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
  - Tutorials:
      - A multi-site experiment: tutorials/multi-site.md
      - An original and its replications: tutorials/original.md
      - A clinical meta-analysis: tutorials/meta-analysis.md
      - From files to a gene list: tutorials/gene-list.md
  - Use:
      - one-effect.md
      - designs.md
      - genome.md
      - genes.md
      - batch-report.md
      - large-runs.md
      - files.md
      - layouts.md
      - choices.md
      - classical.md
      - ecosystem.md
      - replibayes.md
      - command.md
      - api.md
  - Method:
      - terms.md
      - model.md
      - mixture.md
      - limits.md
      - validation.md
      - benchmarks.md
      - derivations.md
      - architecture.md
