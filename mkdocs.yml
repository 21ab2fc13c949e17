# The docs site. Build it with `zensical build --strict`.
site_name: detmap
site_description: Score object detectors. Exact mAP by every protocol, fast.
theme:
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]
extra_css: [site.css]
markdown_extensions:
  - tables
  - pymdownx.highlight: { pygments_lang_class: true }
  - pymdownx.superfences
  - toc: { permalink: true }
nav:
  - Home: index.md
  - Learn:
      - Tutorial: tutorial.md
      - concepts.md
      - glossary.md
  - How to:
      - usage.md
      - predict.md
      - training.md
      - frameworks.md
      - pycocotools.md
      - questions.md
      - map-is-zero.md
      - tools-disagree.md
      - outcomes.md
      - viewer.md
      - errors.md
      - audit.md
      - uncertainty.md
      - ranking.md
      - thresholds.md
      - tuning.md
      - report.md
      - curves.md
      - rules.md
      - clusters.md
  - Reference:
      - Command line: cli.md
      - Python: api.md
      - JSON: json.md
      - options.md
      - results.md
      - formats.md
      - json-formats.md
      - geometries.md
      - protocols.md
      - benchmarks.md
      - speed.md
      - compatibility.md
      - internals.md
