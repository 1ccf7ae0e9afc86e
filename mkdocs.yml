site_name: mnarimpute
site_description: Multiple imputation and MNAR sensitivity analysis for surveys
theme:
  name: readthedocs
  highlightjs: false  # it would be fetched from another site
  navigation_depth: 2
validation:
  anchors: warn
  omitted_files: warn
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
            members_order: source
            filters: ["!^_", "!^(at_random|assembled|require_affordable)$"]
nav:
  - index.md
  - tutorial.md
  - coming-from-mice.md
  - Data:
      - files.md
      - columns.md
      - rules.md
      - selection.md
  - Analysis:
      - estimates.md
      - scenarios.md
      - followup.md
      - report.md
      - ecosystem.md
  - Evidence:
      - methods.md
      - validation.md
      - performance.md
  - Reference:
      - command-line.md
      - study-file.md
      - saved-fits.md
      - limits.md
      - reference.md
