"""The parts of a cluster, each turning its section of the manifest into resources."""
