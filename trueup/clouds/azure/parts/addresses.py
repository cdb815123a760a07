from trueup.clouds.azure.builder import Builder
from trueup.clouds.azure.schema import NatGateway, PublicIP
from trueup.model.resource import Resource


def add_public_ip(build: Builder, options: PublicIP, default_name: str, default_label: str | None = None) -> Resource:
    found = build.locate(options, default_name)
    fields = {"zones": options.zones, "dnsLabel": options.dns_label}
    if not build.is_external(options, found):
        label = options.dns_label or default_label
        fields |= {"sku": "Standard", "allocation": "Static", "version": "IPv4", "dnsLabel": label}
    return build.add(options, found, fields, claims=[f"dns/{fields['dnsLabel']}"] if fields["dnsLabel"] else [])


def add_nat_gateway(build: Builder, options: NatGateway, default_name: str) -> Resource:
    found = build.locate(options, default_name)
    external = build.is_external(options, found)
    # Subnets that share a gateway need describe it only once.
    described = found.name.lower() in build.described_gateways
    wanted = options.public_ips or ([] if external or described else [PublicIP()])
    ips = [add_public_ip(build, ip, f"pip-{found.name}") for ip in wanted]
    fields = {
        "sku": None if external else "Standard",
        "zones": options.zones,
        "idleTimeoutMinutes": options.idle_timeout_minutes,
        "publicIPs": [ip.ref() for ip in ips] or None,
    }
    return build.add(options, found, fields, claims=[ip.key for ip in ips])
