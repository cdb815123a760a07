# The default cluster's network, apart from its VNet and subnets, which standard.tf and tuned.tf each lay out.

terraform {
  required_providers {
    azurerm = { source = "registry.terraform.io/hashicorp/azurerm" }
  }
}

variable "existing_group" { type = bool }
variable "dns_label" { type = string }

locals {
  location = "westeurope"
  group    = var.existing_group ? "prod" : azurerm_resource_group.prod[0].name
}

resource "azurerm_resource_group" "prod" {
  count    = var.existing_group ? 0 : 1
  name     = "prod"
  location = local.location
}

resource "azurerm_network_security_group" "control_plane" {
  name                = "prod-controlplane-nsg"
  resource_group_name = local.group
  location            = local.location

  security_rule {
    name                       = "allow_apiserver"
    priority                   = 2201
    direction                  = "Inbound"
    access                     = "Allow"
    protocol                   = "Tcp"
    source_address_prefix      = "*"
    source_port_range          = "*"
    destination_address_prefix = "*"
    destination_port_range     = "6443"
  }
}

resource "azurerm_network_security_group" "node" {
  name                = "prod-node-nsg"
  resource_group_name = local.group
  location            = local.location
}

resource "azurerm_route_table" "node" {
  name                = "prod-node-routetable"
  resource_group_name = local.group
  location            = local.location
}

resource "azurerm_public_ip" "egress" {
  name                = "pip-prod-node-natgw"
  resource_group_name = local.group
  location            = local.location
  allocation_method   = "Static"
  zones               = ["1", "2", "3"]
}

resource "azurerm_nat_gateway" "node" {
  name                = "prod-node-natgw"
  resource_group_name = local.group
  location            = local.location
}

resource "azurerm_nat_gateway_public_ip_association" "node" {
  nat_gateway_id       = azurerm_nat_gateway.node.id
  public_ip_address_id = azurerm_public_ip.egress.id
}

resource "azurerm_public_ip" "api" {
  name                = "pip-prod-apiserver"
  resource_group_name = local.group
  location            = local.location
  allocation_method   = "Static"
  domain_name_label   = var.dns_label
  zones               = ["1", "2", "3"]
}

resource "azurerm_lb" "api" {
  name                = "prod-public-lb"
  resource_group_name = local.group
  location            = local.location

  frontend_ip_configuration {
    name                 = "prod-public-lb-frontEnd"
    public_ip_address_id = azurerm_public_ip.api.id
  }
}

resource "azurerm_lb_backend_address_pool" "api" {
  name            = "prod-public-lb-backendPool"
  loadbalancer_id = azurerm_lb.api.id
}

resource "azurerm_lb_probe" "api" {
  name                = "HTTPSProbe"
  loadbalancer_id     = azurerm_lb.api.id
  protocol            = "Https"
  port                = 6443
  request_path        = "/readyz"
  interval_in_seconds = 15
}

resource "azurerm_lb_rule" "api" {
  name                           = "LBRuleHTTPS"
  loadbalancer_id                = azurerm_lb.api.id
  protocol                       = "Tcp"
  frontend_ip_configuration_name = azurerm_lb.api.frontend_ip_configuration[0].name
  frontend_port                  = 6443
  backend_port                   = 6443
  backend_address_pool_ids       = [azurerm_lb_backend_address_pool.api.id]
  probe_id                       = azurerm_lb_probe.api.id
  disable_outbound_snat          = true
}

resource "azurerm_lb_outbound_rule" "api" {
  name                    = "OutboundNATAllProtocols"
  loadbalancer_id         = azurerm_lb.api.id
  protocol                = "All"
  backend_address_pool_id = azurerm_lb_backend_address_pool.api.id

  frontend_ip_configuration {
    name = azurerm_lb.api.frontend_ip_configuration[0].name
  }
}
