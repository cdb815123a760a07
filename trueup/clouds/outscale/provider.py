from trueup.clouds.outscale.explicit import STARTER, explicit
from trueup.clouds.outscale.graph import graph
from trueup.clouds.outscale.kinds import KINDS
from trueup.clouds.outscale.obstacles import obstacles
from trueup.clouds.outscale.problems import problems
from trueup.clouds.outscale.schema import OutscaleCluster
from trueup.clouds.protocol import Cloud, Provider, Settings
from trueup.manifest.cluster_api import Conversion, Source


def _import(source: Source) -> Conversion:
    from trueup.clouds.outscale.caposc.importer import convert

    return convert(source)


def _connect(settings: Settings) -> Cloud:
    from trueup.clouds.outscale.api.cloud import Outscale  # only a worker needs the SDK

    return Outscale(settings)


PROVIDER = Provider(
    schema=OutscaleCluster,
    kinds={name: kind.traits for name, kind in KINDS.items()},
    problems=problems,
    graph=graph,
    obstacles=obstacles,
    connect=_connect,
    importer=_import,
    supplied={"region": "OSC_REGION"},
    starter=STARTER,
    explicit=explicit,
)
