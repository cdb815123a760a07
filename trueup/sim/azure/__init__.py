"""Azure Resource Manager, simulated."""
