from trueup.clouds.outscale.explicit import STARTER, explicit
from trueup.clouds.outscale.graph import graph
from trueup.clouds.outscale.kinds import KINDS
from trueup.clouds.outscale.obstacles import obstacles
from trueup.clouds.outscale.problems import problems
from trueup.clouds.outscale.schema import OutscaleCluster
from trueup.clouds.protocol import Cloud, Provider, Settings
from trueup.manifest.cluster_api import Conversion, Source
from trueup.model.base import Json
from trueup.model.errors import InvalidManifest, Problem


def _complete(document: Json, settings: Settings) -> Json:
    spec = document.get("spec")
    if not isinstance(spec, dict) or spec.get("region"):
        return document
    if region := settings.get("OSC_REGION"):
        return document | {"spec": spec | {"region": region}}
    if "region" in map(str.lower, spec.keys() - {"region"}):
        return document  # misspelt, which the schema explains better
    remedy = "State it, or set OSC_REGION for the trueup command or client"
    raise InvalidManifest([Problem(("spec", "region"), f"is required. {remedy}")])


def _import(source: Source) -> Conversion:
    from trueup.clouds.outscale.caposc.importer import convert

    return convert(source)


def _connect(settings: Settings) -> Cloud:
    from trueup.clouds.outscale.api.cloud import Outscale  # only a worker needs the SDK

    return Outscale(settings)


PROVIDER = Provider(
    schema=OutscaleCluster,
    kinds={name: kind.traits for name, kind in KINDS.items()},
    complete=_complete,
    problems=problems,
    graph=graph,
    obstacles=obstacles,
    connect=_connect,
    importer=_import,
    supplied={"region"},
    starter=STARTER,
    explicit=explicit,
)
