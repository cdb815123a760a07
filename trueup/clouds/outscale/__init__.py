"""Outscale: the schema, the graph and the kinds are pure, and only `api` talks to the cloud."""
