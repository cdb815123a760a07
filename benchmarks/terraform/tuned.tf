# Tuned for speed: the subnets are inline, and a group is not checked for emptiness before it is deleted.

provider "azurerm" {
  features {
    resource_group {
      prevent_deletion_if_contains_resources = false
    }
  }
  use_cli                         = false
  use_msi                         = false
  use_oidc                        = false
  resource_provider_registrations = "none"
}

resource "azurerm_virtual_network" "prod" {
  name                = "prod-vnet"
  resource_group_name = local.group
  location            = local.location
  address_space       = ["10.0.0.0/8"]

  subnet {
    name             = "prod-controlplane-subnet"
    address_prefixes = ["10.0.0.0/16"]
    security_group   = azurerm_network_security_group.control_plane.id
    route_table_id   = azurerm_route_table.node.id
  }

  subnet {
    name             = "prod-node-subnet"
    address_prefixes = ["10.1.0.0/16"]
    security_group   = azurerm_network_security_group.node.id
    route_table_id   = azurerm_route_table.node.id
  }
}

# An inline subnet cannot name a NAT gateway.
resource "azurerm_subnet_nat_gateway_association" "node" {
  subnet_id      = "${azurerm_virtual_network.prod.id}/subnets/prod-node-subnet"
  nat_gateway_id = azurerm_nat_gateway.node.id
}
