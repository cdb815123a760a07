"""Every id that is given to `workflow.patched`. A history that lacks one is replayed as its release ran it."""

# Cancelling a cluster's workflow pauses the cluster. In release 0.1.0 it forgot the cluster.
CANCEL_PAUSES = "cancel-pauses"

# Cancelling a delete that has been accepted does not stop it. In release 0.1.0 it forgot the cluster.
DELETE_OUTLIVES_CANCEL = "delete-outlives-cancel"

# The memo holds each pool's counts, and so is written when they change.
POOLS_IN_MEMO = "pools-in-memo"

# A blocked step shows its reason at once. In release 0.1.0 it showed when the plan's other steps had ended.
BLOCKED_SHOWS_AT_ONCE = "blocked-shows-at-once"

# A pool waits for as long as the cloud has asked, even if its other steps made progress.
POOL_HONOURS_RETRY_AFTER = "pool-honours-retry-after"

# A pool that must wait does not report a failed launch until its next plan has found no other size or zone to try.
PLAN_JUDGES_FAILED_LAUNCH = "plan-judges-failed-launch"

# A run gives up its search attributes when it continues as new, so that a search finds each cluster once.
ATTRIBUTES_MOVE_ON = "attributes-move-on"

# A forwarding run passes signals on, and a pool reports those that it refuses. Release 0.1.0 dropped them.
SIGNALS_ARE_PASSED_ON = "signals-are-passed-on"

# A signal or a start input is refused if it has a field that its verb does not use.
UNUSED_FIELDS_ARE_REFUSED = "unused-fields-are-refused"

# An update's manifest is validated by a local activity before the request is accepted.
UPDATES_ARE_VALIDATED = "updates-are-validated"

# A cluster's uid is the id of its first run. In release 0.1.0 it was drawn at random.
UID_SURVIVES_RESET = "uid-survives-reset"

# A cluster that hears a pool answer a command that it has not given, as after a reset, gives that pool a new one.
REORDER_AFTER_RESET = "reorder-after-reset"

# A pool whose work succeeds at a later try plans again at once. In release 0.1.0 it first reported the work as undone.
POOL_RETRY_IS_PROGRESS = "pool-retry-is-progress"

# A cluster begins to deliver its events, from the one whose sequence number is appended to this id. Only a worker with
# a webhook activates it. That is how a run learns of the worker's setting at no cost where there is none.
WEBHOOK_FROM = "webhook-from-"

# A run asks once whether the search attributes are registered. In release 0.1.0 every plan said so.
RUN_ASKS_FOR_ATTRIBUTES = "run-asks-for-attributes"

# The memo holds the cluster's uid, time of creation, source and labels, and so is written when they change.
LABELS_IN_MEMO = "labels-in-memo"

# A request stays open while its work is deferred. In release 0.1.0 it could fail.
REQUESTS_OUTLAST_RATE_LIMIT = "requests-outlast-rate-limit"
