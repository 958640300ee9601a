site_name: Seaglass
site_dir: build/site
use_directory_urls: false # so that the pages open from the disk too; only search needs a server
exclude_docs: tools/
extra_css: [style.css]

theme:
  name: material
  font: false # Google's would be fetched by every reader
  palette: { primary: teal }
  features: [content.code.copy, navigation.footer, navigation.sections]

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      slugify: !!python/object/apply:pymdownx.slugs.slugify { kwds: { case: lower } } # as GitHub's

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [pipeline_lib, tasks, flows]
          options:
            allow_inspection: false # torch is slow to import, and the source says enough
            extensions: [docs/tools/docstrings.py]
            docstring_options:
              returns_multiple_items: false
              returns_named_value: false
              warn_missing_types: false
              warn_unknown_params: false
            docstring_section_style: list
            filters: ["!^_"]
            inherited_members: true
            members_order: source
            merge_init_into_class: true # a page turns it off for a class that users do not construct
            separate_signature: true
            show_bases: false
            show_labels: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false

nav:
  - Start:
      - Overview: index.md
      - A cohort: tutorial-cohort.md
      - A market: tutorial-market.md
      - recipes.md
      - glossary.md
  - Train:
      - training.md
      - events.md
      - evaluation.md
      - drift.md
  - Explain:
      - explain.md
      - report.md
      - explain-python.md
      - other-models.md
      - estimators.md
  - Keep data private:
      - privacy.md
      - pate.md
      - private-ranking.md
      - budgets.md
  - Markets:
      - backtests.md
      - candles.md
      - tensor.md
      - tensor-estimators.md
  - Run:
      - files.md
      - run-folder.md
      - large-tables.md
      - operations.md
      - deployment.md
  - API reference:
      - api/models.md
      - api/explaining.md
      - api/privacy.md
      - api/markets.md
      - api/flows.md
  - Project:
      - performance.md
      - architecture.md
