site_name: mnarimpute
site_description: Multiple imputation and MNAR sensitivity analysis for surveys
theme:
  name: readthedocs
  highlightjs: false  # it would be fetched from another site
  navigation_depth: 2
extra_css:
  - tables.css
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
            filters: ["!^_"]
nav:
  - Start:
      - Overview: index.md
      - Tutorial: tutorial.md
      - how-to/coming-from-mice.md
  - How to:
      - how-to/read-a-file.md
      - how-to/describe-columns.md
      - Keep edit rules: how-to/keep-edit-rules.md
      - Use formulas and ranges: how-to/use-known-values.md
      - how-to/choose-covariates.md
      - how-to/keep-relations.md
      - how-to/check-the-fit.md
      - how-to/estimate.md
      - how-to/publish-a-table.md
      - State a scenario: how-to/state-a-scenario.md
      - Choose a scenario: how-to/choose-a-scenario.md
      - Compare scenarios: how-to/compare-scenarios.md
      - Estimate the mechanism: how-to/estimate-the-mechanism.md
      - how-to/plan-a-follow-up.md
      - Use a follow-up: how-to/use-a-follow-up.md
      - how-to/share-results.md
      - Save and export: how-to/save-and-export.md
      - how-to/use-the-command-line.md
      - how-to/write-a-study-file.md
      - Use other libraries: how-to/use-other-libraries.md
  - Specification:
      - specification/model.md
      - specification/files.md
      - specification/columns.md
      - specification/expressions.md
      - specification/rules.md
      - Formulas and ranges: specification/known-values.md
      - Screening and propensity: specification/screening.md
      - specification/estimates.md
      - specification/weights.md
      - specification/tables.md
      - Scenarios: specification/scenarios.md
      - specification/evidence.md
      - specification/follow-up.md
      - specification/report.md
      - specification/disclosure-control.md
      - specification/command-line.md
      - specification/study-file.md
      - specification/saved-fits.md
      - Other libraries: specification/other-libraries.md
      - specification/limits.md
  - Validation:
      - validation/accuracy.md
      - validation/scenarios.md
      - validation/evidence.md
      - validation/follow-up.md
      - Ranges, formulas and rules: validation/known-values.md
      - Screening and propensity: validation/screening.md
      - validation/correctness.md
      - validation/performance.md
      - validation/growth.md
  - Reference:
      - reference.md
      - architecture.md
