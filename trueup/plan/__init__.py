"""Decides what to do, given what is wanted, what is recorded and what was seen. Pure: no I/O and no Temporal."""
