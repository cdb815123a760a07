"""Measurements, never tests. `make bench` runs them, and docs/performance.md explains them."""
