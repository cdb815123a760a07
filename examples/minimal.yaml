# The smallest cluster: 11 resources with default names and ranges.
# The subscription comes from AZURE_SUBSCRIPTION_ID.
apiVersion: trueup/v1
kind: AzureCluster
metadata: {name: minimal}
spec:
  location: westeurope
