name: Tests

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 4 * * 1"
  workflow_dispatch:

permissions:
  contents: read

env:
  OMP_NUM_THREADS: 1
  OPENBLAS_NUM_THREADS: 1
  PYTEST_ADDOPTS: -n auto --maxprocesses 4 --dist loadgroup
  TORCH_INDEX: https://download.pytorch.org/whl/cpu

jobs:
  newest:
    if: github.event_name != 'schedule'
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 40
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.14"
      - run: pip install torch --index-url "$TORCH_INDEX"
      - run: pip install --editable ".[test,torch,lint,docs]"
      - run: python docs/examples/demo.py
      - run: python -m pytest
      - if: runner.os == 'Linux'
        run: |
          ruff check .
          ruff format --check .
          mypy
          sphinx-build -q -W --keep-going docs build/html

  oldest:
    if: github.event_name != 'schedule'
    runs-on: ubuntu-latest
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: python .ci/oldest.py > constraints.txt
      - run: pip install --constraint constraints.txt torch --index-url "$TORCH_INDEX"
      - run: pip install --constraint constraints.txt --editable ".[test,torch]"
      - run: python -m pytest

  pre-releases:
    if: github.event_name == 'schedule' || github.event_name == 'workflow_dispatch'
    runs-on: ubuntu-latest
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.14"
      - run: >-
          pip install --pre --editable ".[test]"
          --extra-index-url https://pypi.anaconda.org/scientific-python-nightly-wheels/simple
      - run: python -m pytest
