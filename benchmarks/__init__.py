"""The benchmarks behind docs/results.md. Run python -m benchmarks.NAME DATA."""
