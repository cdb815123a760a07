"""Machine pools: the workflow of each, and the cluster's end of the conversation."""
