site_name: jointwise
site_dir: build/site
strict: true
use_directory_urls: false
exclude_docs: "*.py"
validation:
  anchors: warn
  omitted_files: warn
theme:
  name: material
  font: false
markdown_extensions: [tables, pymdownx.superfences, { toc: { permalink: true, toc_depth: 3 } }]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_source: false
            show_bases: false
            inherited_members: true
            filters: ["!^_", "!^tree_(un)?flatten"]
            docstring_style: null
nav:
  - index.md
  - guide.md
  - Tutorials: [tutorial-robot.md, tutorial-breaking.md, tutorial-contact.md]
  - Simulating: [bodies.md, joints.md, robots.md, models.md, motion.md, cameras.md, scenes.md, viewer.md]
  - Training: [learning.md, gradients.md, mjx.md, from-brax-or-mjx.md]
  - Measurements: [performance.md, devices.md, accuracy.md, zoo.md, limits.md]
  - Reference: [reference.md, properties.md]
  - Developing: [architecture.md, extending.md, contributing.md]
