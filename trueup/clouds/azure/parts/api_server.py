from trueup.clouds.azure import defaults
from trueup.clouds.azure.builder import Builder
from trueup.clouds.azure.parts.addresses import add_public_ip
from trueup.model.base import Json
from trueup.model.fields import joined


def add_api_server(build: Builder) -> Json:
    """The load balancer in front of the control plane. Returns the outputs that say how to reach it."""
    api, options = build.spec.api_server, build.spec.api_server.load_balancer
    ip_name = api.public_ip.name or f"pip-{build.name}-apiserver"
    ip = add_public_ip(build, api.public_ip, ip_name, defaults.api_dns_label(build.cluster, ip_name))
    found = build.locate(options, f"{build.name}-public-lb")
    frontend, pool = f"{found.name}-frontEnd", f"{found.name}-backendPool"
    frontend_id, pool_id = f"{found}/frontendIPConfigurations/{frontend}", f"{found}/backendAddressPools/{pool}"
    fields = {
        "sku": "Standard",
        f"frontends[{frontend}]": {"publicIP": ip.ref()},
        f"pools[{pool}]": {},
        f"probes[{defaults.API_PROBE}]": {
            "protocol": "Https",
            "port": defaults.API_BACKEND_PORT,
            "path": "/readyz",
            "intervalSeconds": 15,
            "threshold": 1,
        },
        f"rules[{defaults.API_LB_RULE}]": {
            "protocol": "Tcp",
            "frontend": frontend_id,
            "frontendPort": api.port,
            "pool": pool_id,
            "backendPort": defaults.API_BACKEND_PORT,
            "probe": f"{found}/probes/{defaults.API_PROBE}",
            "idleTimeoutMinutes": options.idle_timeout_minutes,
            "floatingIP": False,
            "disableOutboundSnat": True,
        },
        f"outboundRules[{defaults.OUTBOUND_RULE}]": {
            "protocol": "All",
            "frontends": [frontend_id],
            "pool": pool_id,
            "idleTimeoutMinutes": options.idle_timeout_minutes,
        },
    }
    build.add(options, found, fields, essential=True, claims=[ip.key])
    return {
        "apiEndpoint": joined("https://", ip.ref("host"), f":{api.port}"),
        "apiHost": ip.ref("host"),
        "apiPort": api.port,
        "apiAddress": ip.ref("address"),
        "apiType": api.type,
        "loadBalancerIds": {"apiServer": str(found)},
        "backendPoolIds": {"control-plane": [pool_id], "node": []},
    }
