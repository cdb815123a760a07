"""The I/O of a machine pool that is not a step on a resource: looking at the pool, and talking to Kubernetes."""
