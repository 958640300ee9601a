"""Timings and long accuracy runs. `python -m benchmarks` rewrites docs/performance.md."""
