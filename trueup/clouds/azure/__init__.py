"""Azure: schema, defaults, resource graph, kinds, and calls to Resource Manager."""
