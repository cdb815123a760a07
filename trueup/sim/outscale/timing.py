"""How long each change of state takes, in seconds."""

from dataclasses import dataclass

from trueup.sim.profiles import Profile

TOMBSTONE = 3600.0  # How long a deleted NAT service or a terminated VM stays listed, on every profile.


@dataclass(frozen=True)
class Timing:
    network: float  # A Net or subnet is pending.
    change: float  # A Net is deleting, or a load balancer is reconfiguring.
    appliance: float  # A NAT service, load balancer or VM starts or goes.
    release: float  # One of those, once deleted, still holds its subnet and security groups.

    @classmethod
    def of(cls, profile: Profile) -> "Timing":
        # Recorded Nets and subnets are usable at once, but the API documents a pending state, so one profile has it.
        network = profile.duration(0) if profile.name == "uniform" else 0
        return cls(network, change=profile.duration(5), appliance=profile.duration(30), release=profile.scaled(90))
