site_name: mmtopics
strict: true
hooks: [docs/site/pages.py]
exclude_docs: /site/
theme:
  name: material
  font: false
validation:
  anchors: warn
  omitted_files: warn
  unrecognized_links: warn
markdown_extensions: [pymdownx.superfences, {toc: {permalink: true}}]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            extensions: [docs/site/docstrings.py]
            docstring_options: {warn_unknown_params: false, warn_missing_types: false}
            docstring_section_style: list
            heading_level: 2
            inherited_members: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false
nav:
  - index.md
  - Notebooks:
      - notebooks/README.md
      - notebooks/1-first-model.md
      - notebooks/2-generative-processes.md
      - notebooks/3-cross-checks.md
      - notebooks/4-your-own-model.md
      - notebooks/5-accelerators.md
      - notebooks/6-gallery.md
      - notebooks/7-analysis.md
      - notebooks/8-study.md
  - Guide: [choosing.md, analysis.md, study.md, extending.md, posteriors.md, gallery.md, kernels.md, inputs.md, archive.md, photo-managers.md, photographs.md, scale.md]
  - Evidence: [checks.md, derivations.md, papers.md, figures.md]
  - Reference:
      - reference.md
      - api/commands.md
      - api/mmtopics.md
      - api/models.md
      - api/inference.md
      - api/checks.md
      - api/analysis.md
      - api/metrics.md
      - api/plots.md
      - formats.md
      - CHANGELOG.md
  - Development: [CONTRIBUTING.md, architecture.md]
