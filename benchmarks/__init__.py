"""Benchmarks. Each runs as `python -m benchmarks.NAME`; docs/results.md has them all."""
