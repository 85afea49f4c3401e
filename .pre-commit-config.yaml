repos:
  # The Makefile installs the linters that setup.cfg pins, so they are pinned only there.
  - repo: local
    hooks:
      - id: lint
        name: ruff and mypy
        entry: make lint
        language: system
        types_or: [python, markdown]
        pass_filenames: false
