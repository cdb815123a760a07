"""One attempt at one step: read the resource, prove that it is ours, write, wait, and read again.

An attempt can be lost at any moment, such as when its worker dies during a PUT. Temporal notices the missing heartbeat
and gives the step to another worker. That attempt gets the last heartbeat's details, and waits for the operation if
they name one. In any case it reads before it writes, so it recognises a write that took effect by its owner tags,
and sends only what still differs.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from datetime import UTC, datetime

from temporalio import activity

from trueup.activities.heartbeat import Heartbeat, HeartbeatDetails, is_long_wait
from trueup.activities.secret_fields import SecretFields
from trueup.activities.unanswered import reporting_if_unanswered
from trueup.clouds.connections import Connections
from trueup.clouds.protocol import WriteResult
from trueup.clouds.registry import manifest_kind
from trueup.clouds.write_deadline import PROOF_LIFETIME, write_deadline
from trueup.model import contracts
from trueup.model.contracts import StepInput, StepResult
from trueup.model.errors import CloudError, Severity
from trueup.model.fields import Fields
from trueup.model.plan import Action
from trueup.model.resource import Observed, Operation, UnconfirmedCreate
from trueup.model.revision import newest_revision
from trueup.model.status import Condition
from trueup.plan.diff import differing
from trueup.plan.messages import listed
from trueup.plan.ownership import describe_owner, is_proven_ours
from trueup.plan.replacement import shrinking_while_used
from trueup.plan.unset_fields import expected_after_write
from trueup.plan.unstored import NOT_STORED, explain_unstored, fingerprints

_MOST_WRITES = 8
"""The most writes in one attempt and its hand-overs. Each lost race for an etag costs one."""
_READ_PATIENCE = 30.0
"""The seconds to wait for a resource that is busy, or that is too new to be seen."""
HAND_OVER_AFTER = {True: 60.0, False: 1800.0}
"""By `may_suspend`, the seconds after which an operation goes to the workflow. Each time adds to its history."""
_FIRST_HAND_OVER_AFTER = 60.0
"""Every operation goes to the workflow this soon at first, since only a new call can have a longer time-out."""
_NEWER_THAN_PLAN = "was written, or made again, after this step was planned"


class StepAttempt:
    """One attempt of a step's activity, with what earlier attempts and calls have left for it."""

    def __init__(self, connections: Connections, step: StepInput, heartbeat: Heartbeat) -> None:
        self.step, self.heartbeat, self.owner, self.record = step, heartbeat, step.owner, step.record
        self.driver = connections.driver(step.owner, step.record.kind)
        self.fields = SecretFields(connections.settings, step.fields, step.owner.kubernetes)
        self.kinds = manifest_kind(step.owner.kind).kinds
        self.traits = self.kinds[step.record.kind]
        self.blocking_users: list[str] = []
        """The resources that keep a write from succeeding, which the cloud's error may not name."""
        self._unconfirmed_create: UnconfirmedCreate | None = None
        self._has_written = self._must_write_again = False
        self._read_began = 0.0
        self.action: str = step.action
        """The action that messages name. A create keeps its name when a later update goes on with its operation."""
        self._earlier_writes = 0
        self._is_long_wait = is_long_wait()
        self._unstored: Fields = {}

        record = step.record
        if (operation := record.operation) and operation.is_continued_by(step.action, step.owner.revision):
            if not heartbeat.details.writes:
                heartbeat.details = HeartbeatDetails.model_validate(operation.progress)
            self.action, self._earlier_writes, self._has_written = operation.action, heartbeat.details.writes, True
        details = heartbeat.details
        record.confirmed |= details.created
        if assigned := details.assigned:
            record.id, record.guid, record.checkpoint = assigned["id"], assigned["id"], assigned["checkpoint"]
        # Any earlier attempt may have sent a write, unless the cloud is known to have refused them all.
        earlier_attempt_may_have_sent = details.refused_attempt != activity.info().attempt - 1
        self._may_have_sent = earlier_attempt_may_have_sent or bool(record.checkpoint and not step.checkpoint_is_new)

    async def run(self) -> StepResult:
        if self.step.action is Action.CHECK_LISTING:
            return await self._check_listing()
        deleting = self.step.action is Action.DELETE
        for writes_left in reversed(range(_MOST_WRITES - self._earlier_writes)):
            try:
                if await self._wait_for_operation() and deleting:
                    return self.result("done")  # A caller whose rights were on the resource can no longer read it.
                async with self._write_slot(deleting):
                    if result := await (self._delete() if deleting else self._write()):
                        return result
            except CloudError as error:
                if error.severity is not Severity.STALE or not writes_left:
                    raise
                self._must_write_again, self.heartbeat.details.left_after = True, {}
        message = "it keeps differing after being written. Who else edits it?"
        raise CloudError(Severity.BLOCKED, "NotConverging", message)

    def result(self, state: str, live: Observed | None = None, **more: object) -> StepResult:
        """Return a result with everything that this attempt has learnt about the resource."""
        record = self.record
        known = {"id": record.id, "guid": record.guid, "confirmed": record.confirmed, "checkpoint": record.checkpoint}
        more |= {"state": state, "unconfirmed_create": self._unconfirmed_create}
        if live:
            more |= {"id": live.id_for(record), "guid": live.guid, "confirmed": True, "outputs": live.outputs}
        elif sent_at := self.heartbeat.details.create_sent_at:
            more["look_until"] = datetime.fromtimestamp(sent_at, UTC) + contracts.SHOWS_UP_WITHIN
        return StepResult.model_validate(known | more)

    def running_operation(self) -> Operation | None:
        if not self.heartbeat.details.operation:
            return None
        progress = self.heartbeat.details.model_dump(exclude={"assigned", "refused_attempt"}, exclude_defaults=True)
        # The next call can reach this worker just as it stops, and a long time-out would then hold the step up.
        is_long = self._is_long_wait and not activity.is_worker_shutdown()
        return Operation(progress=progress, action=self.action, revision=self.owner.revision, is_long=is_long)

    def withdraw_checkpoint(self) -> None:
        """Drop a checkpoint whose only call the cloud has refused, so that nothing made later is taken for its work."""
        if self._has_unused_checkpoint:
            self.record.checkpoint = None
            self.heartbeat.details.refused_attempt = activity.info().attempt
            self.heartbeat.send()

    async def _write(self) -> StepResult | None:
        """Read the resource, and send one write if it still differs. Return None if it must then be read again."""
        details, has_checkpoint = self.heartbeat.details, self.record.checkpoint is not None
        self._read_began, live = time.time(), None
        if not self._has_unused_checkpoint:
            # A resource under a checkpoint has yet to get its owner tags, which must not wait until it is ready.
            live = await self._read(must_appear=details.created, wait_if_busy=not has_checkpoint)
        if live is None:
            return await self._create() if self.step.action is Action.CREATE else self._stale("no longer exists")
        details.create_sent_at = None
        if self._is_newer_than_plan(live):
            return self._stale(_NEWER_THAN_PLAN)
        wanted = expected_after_write(self.traits, self.fields.plain) if self._has_written else self.fields.plain
        fields, is_ours = differing(wanted, live.fields, self.traits), self._is_ours(live)
        if self._has_written and is_ours and live.health == "ready":
            fields = self._without_unstored(fields, live)
        self.blocking_users = live.users if shrinking_while_used(self.traits, fields, live) else []
        # These actions can take the owner tags off, so for them matching fields mean that the step is done.
        is_given_up = self.step.action in (Action.RELEASE, Action.KEEP, Action.RESTORE) and live.health != "busy"
        if not fields and (live.health == "ready" if is_ours else is_given_up):
            return self._done(live)
        if not is_ours:
            return self._stale(describe_owner(live))
        if live.health == "busy" and not has_checkpoint:
            raise CloudError(Severity.BLOCKED, "Busy", "another operation on it has not finished")
        fields |= self.fields.resolve() if live.health == "failed" else {}
        return await self._send(lambda: self.driver.write(self.owner, self.record, live, fields, self._may_have_sent))

    def _without_unstored(self, fields: Fields, live: Observed) -> Fields:
        """Return the differences that are worth another write. Give up on those that a second write left as they were.

        One write is not enough to tell, because someone else may have changed the field back just after it.
        """
        details, fields = self.heartbeat.details, {p: v for p, v in fields.items() if p not in self._unstored}
        left, left_before = fingerprints(fields, live.fields, self.traits), details.left_after.get(details.writes - 1)
        details.left_after = {details.writes: left}
        if left == left_before:
            # A driver may send removals only once nothing else differs, so they get a turn of their own.
            self._unstored |= {path: value for path, value in fields.items() if value is not None} or fields
        return {path: value for path, value in fields.items() if path not in self._unstored}

    def _done(self, live: Observed) -> StepResult:
        self.record.checkpoint = None
        result = self.result("done", live)
        if self._unstored:
            message = f"{self.record.label} {explain_unstored(self._unstored, live.fields, self.traits)}"
            result.condition = Condition(reason=NOT_STORED, resource=result.id, message=message)
            result.unstored = list(fingerprints(self._unstored, live.fields, self.traits).values())
        return result

    async def _create(self) -> StepResult | None:
        """Send the create. The heartbeat before it says so, so that a rollback looks for it if this worker dies."""
        details, fields = self.heartbeat.details, self.fields.plain | self.fields.resolve()
        earlier, details.create_sent_at = details.create_sent_at, None if self.traits.cloud_assigns_id else time.time()
        try:
            return await self._send(
                lambda: self.driver.write(self.owner, self.record, None, fields, self._may_have_sent)
            )
        except CloudError as error:
            if error.had_no_effect:
                details.create_sent_at = earlier
                self.heartbeat.send()
            raise

    async def _delete(self) -> StepResult | None:
        """Send the delete, if the resource and all that it holds are still provably ours."""
        live = await self._read()
        if live is None and not self.heartbeat.details.writes:
            live = await self._read()  # The plan saw it and no delete has been sent, so one "not found" is not enough.
        if live is None:
            return self.result("done")
        if not self._is_ours(live):
            return self._stale(describe_owner(live))
        if self._is_newer_than_plan(live) or (self.record.guid and live.guid != self.record.guid):
            return self._stale(_NEWER_THAN_PLAN)
        if self.traits.container:
            if unplanned := await self._unplanned_contents():
                return self._stale(f"now holds {listed(unplanned)}")
            # Listing a large container can take longer than a proof lasts, and it would then never be deleted.
            if time.time() - self._read_began > PROOF_LIFETIME / 2:
                live = await self._read()
                if live is None or not self._is_ours(live):
                    return None
        return await self._send(lambda: self.driver.delete(self.owner, self.record, live))

    async def _unplanned_contents(self) -> list[str]:
        """Return the labels of what the container holds and the plan does not cover, or can no longer prove ours."""
        covered = {record.key: record for record in self.step.covers}
        contents = await self.driver.contents(self.owner, self.record, {})
        if self.step.whole_group:  # Other people's resources may go, but not one inside ours or in the place of ours.
            contents = [found for found in contents if {found.handle.key, found.handle.parent} & covered.keys()]
        return [
            found.handle.label
            for found in contents
            if not (record := covered.get(found.handle.key))
            or not is_proven_ours(self.owner, record, found.observed, self.kinds[record.kind])
        ]

    async def _check_listing(self) -> StepResult:
        live = await self._read()
        if live is None or not self._is_ours(live):
            return self.result("done")  # The container's own delete step deals with both cases.
        if await self.driver.has_current_listing(self.owner, self.record, self.heartbeat.confirm):
            return self.result("done")
        message = f"{self.record.label} will stay, since the cloud's list of what it holds is out of date"
        condition = Condition(reason="ListingOutdated", resource=self.record.id, message=message)
        return self.result("stale", listing_lags=True, condition=condition)

    async def _send(self, call: Callable[[], Awaitable[WriteResult]]) -> StepResult | None:
        """Make one call. A cancellation waits for its answer, or the write could land after its own rollback."""
        await self.heartbeat.confirm()
        with write_deadline(self._read_began):
            task = asyncio.ensure_future(call())
        async with reporting_if_unanswered(self.step):
            try:
                await asyncio.shield(task)
            except asyncio.CancelledError:
                self._record_answer(await task)
                raise
        self._record_answer(task.result())
        if (written := task.result().written) and self._is_as_wanted(written):
            return self._done(written)
        return self.result("unfinished") if task.result().checkpoint is not None else None

    def _is_as_wanted(self, live: Observed) -> bool:
        wanted = expected_after_write(self.traits, self.fields.plain)
        return live.health == "ready" and self._is_ours(live) and not differing(wanted, live.fields, self.traits)

    def _record_answer(self, answer: WriteResult) -> None:
        record, details, self._has_written = self.record, self.heartbeat.details, True
        record.id = answer.id or record.id
        if answer.created:
            record.confirmed, record.guid = True, answer.id
        if answer.checkpoint is not None:
            record.checkpoint, self._unconfirmed_create = answer.checkpoint, answer.unconfirmed_create
        if answer.created and answer.id:
            details.assigned = {"id": answer.id, "checkpoint": answer.checkpoint}
        details.writes, details.operation = details.writes + 1, answer.operation
        details.created |= answer.created
        self.heartbeat.send()

    async def _wait_for_operation(self) -> bool:
        """Wait for the last write's operation, whichever attempt began it, and return whether it succeeded."""
        if not (token := self.heartbeat.details.operation):
            return False
        seconds = HAND_OVER_AFTER[self.step.may_suspend]
        try:
            async with asyncio.timeout(seconds if self._is_long_wait else min(seconds, _FIRST_HAND_OVER_AFTER)):
                succeeded = await self.driver.wait_for_operation(self.owner, token)
        except TimeoutError:
            self._is_long_wait = True
            raise
        except CloudError:
            self.heartbeat.details.operation, self.heartbeat.details.left_after = None, {}
            self.heartbeat.send()
            raise
        self.heartbeat.details.operation = None
        return succeeded

    async def _read(self, *, must_appear: bool = False, wait_if_busy: bool = True) -> Observed | None:
        """Return the resource once it is as expected, or as it is when the time is up."""
        waited, pause = 0.0, 0.05
        while True:
            self._read_began = time.time()
            live = (await self.driver.observe(self.owner, [self.record])).get(self.record.key)
            should_wait = wait_if_busy and live.health == "busy" if live else must_appear
            if waited > _READ_PATIENCE or not should_wait:
                return live
            await asyncio.sleep(pause)
            waited, pause = waited + pause, min(pause * 2, 2)

    def _write_slot(self, deleting: bool) -> AbstractAsyncContextManager[None]:
        if self.heartbeat.details.writes and not self._must_write_again:
            return nullcontext()  # The step has written, so this read only confirms the result.
        return self.driver.write_slot(self.owner, self.record, deleting=deleting, retry=activity.info().attempt > 1)

    @property
    def _has_unused_checkpoint(self) -> bool:
        """Whether a create has been prepared and not yet sent, so that there is nothing to look for."""
        return self.record.checkpoint is not None and not self._may_have_sent and not self.record.confirmed

    def _is_ours(self, live: Observed) -> bool:
        return is_proven_ours(self.owner, self.record, live, self.traits)

    def _is_newer_than_plan(self, live: Observed) -> bool:
        """A workflow that was reset, or restored from a backup, goes on with the plan that it had at that time."""
        return newest_revision(self.owner, [live]) > self.owner.revision

    def _stale(self, why: str) -> StepResult:
        message = f"did not {self.step.action} {self.record.label}: it {why}"
        return self.result("stale", condition=Condition(reason="Moved", resource=self.record.id, message=message))
