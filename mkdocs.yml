site_name: latentzoo
theme:
  font: false
  features: [content.code.copy, navigation.sections]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            filters: ["!^_"]
            members_order: source
            docstring_section_style: list
markdown_extensions: [pymdownx.superfences, pymdownx.snippets]
validation:
  omitted_files: warn
  anchors: warn
nav:
  - index.md
  - Using it: [fitting.md, data.md, checks.md, cli.md, coming-from.md]
  - Models:
      - models/ideal-point.md
      - models/grouped-outcomes.md
      - models/functional-factors.md
      - models/multivariate-measurement.md
      - models/causal-graph.md
  - Case studies:
      - case-studies/README.md
      - case-studies/1-attenuation.md
      - case-studies/2-many-outcomes.md
      - case-studies/3-hidden-processes.md
      - case-studies/4-five-factors.md
      - case-studies/5-causal-effects.md
      - case-studies/6-adapting-a-model.md
      - case-studies/7-comparing-groups.md
      - case-studies/8-a-court-over-time.md
  - Evidence: [speed.md, accuracy.md, gallery.md]
  - Reference: [api.md, architecture.md]
