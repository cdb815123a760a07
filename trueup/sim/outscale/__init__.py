"""A simulator of the Outscale API: the calls that a cluster's network, load balancer and bastion need."""
