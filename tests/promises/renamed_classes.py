"""A release's record of its defaults is keyed by class name, and is never rewritten. This maps today's names to its."""

NAME_IN_LATER_RELEASE: dict[str, dict[str, str]] = {}
"""By version, the module and name that a class had, for one that has since been moved or renamed. For example:
`{"0.2.0": {"model.watch.WatchMemo": "model.watch.WatchStatus"}}`."""

NAME_IN_FIRST_RELEASE = {
    # model: clusters
    "model.ClusterIdentity": "model.Owner",
    "model.DesiredState": "model.Desired",
    "model.DiagnoseInput": "model.Checkup",
    "model.ForwardRequestInput": "model.Errand",
    "model.ManagedState": "model.Ledger",
    "model.PlanInput": "model.PlanOrder",
    "model.QueuedRequest": "model.Accepted",
    "model.StepInput": "model.StepOrder",
    "model.UnconfirmedCreate": "model.Doubt",
    "model.UndoLog": "model.Undo",
    "model.WatchInput": "model.Watch",
    # model: machine pools
    "model.DisruptionRules": "model.Rules",
    "model.DrainResult": "model.Drain",
    "model.NodeInput": "model.NodeOrder",
    "model.PlanPoolInput": "model.PoolQuestion",
    "model.PoolCommand": "model.PoolOrder",
    "model.PoolInventory": "model.Roster",
    # manifest
    # azure
    # outscale
    "outscale.CreateIntent": "outscale.Intent",
    "outscale.OptionalResource": "outscale.Switchable",
    "outscale.OscResource": "outscale.Reusable",
}

NO_LONGER_READ = {"model.PlanOrder.conditions", "model.PlanOrder.digest", "model.PlanOrder.direct"}
"""Release 0.1.0 chose with these how an idle check read. Today's check reads everything, whatever they say."""


def name_in_release(shape, version):
    """Return a class's name in a release's record. The first release gave only its area, such as `model` or `azure`."""
    if version == "0.1.0":
        name = f"{shape.__module__.replace('.clouds', '').split('.')[1]}.{shape.__name__}"
        return NAME_IN_FIRST_RELEASE.get(name, name)
    name = f"{shape.__module__.removeprefix('trueup.')}.{shape.__name__}"
    return NAME_IN_LATER_RELEASE.get(version, {}).get(name, name)
