# A public cluster with stated ranges, a restricted API, and an egress address that outlives it.
apiVersion: trueup/v1
kind: AzureCluster
metadata: {name: prod}
spec:
  location: westeurope
  tags: {team: platform}
  apiServer:
    allowedSources: [198.51.100.0/24]
  sshSources: [198.51.100.7/32]
  vnet: {cidrs: [10.0.0.0/16]}
  subnets:
    - {name: control-plane, role: control-plane, cidrs: [10.0.0.0/24]}
    - name: nodes
      role: node
      cidrs: [10.0.16.0/20]
      securityGroup:
        rules:
          - {name: https, priority: 300, destinationPorts: [443]}
      natGateway:
        publicIPs: [{name: prod-egress, onDelete: keep}]
