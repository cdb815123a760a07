"""Outscale's half that does I/O. Only a worker imports it."""
