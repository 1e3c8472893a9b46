site_name: srm-sim
theme: readthedocs
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [., converters, hardware]
          options:
            show_root_heading: true
            show_source: false
            heading_level: 3
nav:
  - Start: index.md
  - Guides: [converting.md, importing.md, hardware.md, targets.md, nir.md, simulating.md, regions.md, training.md, scaling.md]
  - Reference: [model.md, constructions.md, loihi.md, command.md, api.md, formats.md, limits.md]
  - figures.md
  - Developing: [architecture.md, engine.md]
