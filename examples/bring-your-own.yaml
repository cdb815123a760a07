# A cluster in the network team's VNet `shared` in group `network`, which must exist with a subnet `control-plane`.
# What exists already is used and never written. The nodes' subnet is created there, and goes with the cluster.
apiVersion: trueup/v1
kind: AzureCluster
metadata: {name: guest}
spec:
  location: westeurope
  vnet: {name: shared, resourceGroup: network}    # or resourceId
  subnets:
    - {name: control-plane, role: control-plane}  # theirs, with whatever security group and routes they gave it
    - {name: guest-nodes, role: node, cidrs: [10.9.16.0/20]}
