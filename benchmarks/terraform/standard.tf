# As azurerm's documentation has it: each subnet and each association is a resource.

provider "azurerm" {
  features {}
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
}

resource "azurerm_subnet" "control_plane" {
  name                 = "prod-controlplane-subnet"
  resource_group_name  = local.group
  virtual_network_name = azurerm_virtual_network.prod.name
  address_prefixes     = ["10.0.0.0/16"]
}

resource "azurerm_subnet_network_security_group_association" "control_plane" {
  subnet_id                 = azurerm_subnet.control_plane.id
  network_security_group_id = azurerm_network_security_group.control_plane.id
}

resource "azurerm_subnet_route_table_association" "control_plane" {
  subnet_id      = azurerm_subnet.control_plane.id
  route_table_id = azurerm_route_table.node.id
}

resource "azurerm_subnet" "node" {
  name                 = "prod-node-subnet"
  resource_group_name  = local.group
  virtual_network_name = azurerm_virtual_network.prod.name
  address_prefixes     = ["10.1.0.0/16"]
}

resource "azurerm_subnet_network_security_group_association" "node" {
  subnet_id                 = azurerm_subnet.node.id
  network_security_group_id = azurerm_network_security_group.node.id
}

resource "azurerm_subnet_route_table_association" "node" {
  subnet_id      = azurerm_subnet.node.id
  route_table_id = azurerm_route_table.node.id
}

resource "azurerm_subnet_nat_gateway_association" "node" {
  subnet_id      = azurerm_subnet.node.id
  nat_gateway_id = azurerm_nat_gateway.node.id
}
