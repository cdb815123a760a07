"""Cluster API Provider Outscale (CAPOSC): its `OscCluster`, as a `trueup/v1` manifest."""
