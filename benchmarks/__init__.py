"""Benchmarks: run one as ``python -m benchmarks.NAME DATA``. See docs/results.md."""
