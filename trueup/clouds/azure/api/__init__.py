"""Calls to Azure Resource Manager. Only a worker imports this."""
