"""Reads manifests, and holds the parts of their schema that every cloud shares."""
