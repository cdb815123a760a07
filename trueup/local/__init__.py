"""Temporal, a worker and the simulators in one process, for `dev`, `sim` and `demo`."""
