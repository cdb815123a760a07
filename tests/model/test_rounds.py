"""A workflow and the watcher share the rounds between them, and leave no gap."""

from collections import Counter
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest

from trueup.model.rounds import next_check, next_round_of_watcher
from trueup.model.watch import Watch

NOW = datetime(2026, 3, 1, 12, 0, 1, tzinfo=UTC)
MOMENT = timedelta(milliseconds=1)


def watch(interval, rounds_per_check=5):
    return Watch.of("azure", interval, {}).model_copy(update={"rounds_per_check": rounds_per_check})


def first_times(next_time, watch, count):
    times, after = [], NOW
    while len(times) < count and (time := next_time(watch, "cluster/a", after)):
        times.append(time)
        after = time + MOMENT
    return times


def gaps(times):
    return {round((later - earlier).total_seconds(), 2) for earlier, later in pairwise(times)}


@pytest.mark.parametrize(
    ("interval", "rounds_per_check", "between_rounds", "between_checks"),
    [
        (0.1, 5, 1.05, 5.25),
        (60, 5, 630, 3150),
        (60, 1, 630, 630),
        (120, 5, 1260, 2520),
        (600, 5, 3600, 3600),
        (7200, 5, 7200, 7200),
    ],
)
def test_every_round_is_taken_once_and_a_check_is_at_most_an_hour_or_an_interval_away(
    interval, rounds_per_check, between_rounds, between_checks
):
    watched = watch(interval, rounds_per_check)
    own = first_times(next_check, watched, 6)
    theirs = [time for time in first_times(next_round_of_watcher, watched, 30) if time < own[-1]]
    rounds = sorted(own + theirs)

    assert (gaps(rounds), gaps(own)) == ({between_rounds}, {between_checks})
    assert NOW < rounds[0] <= NOW + timedelta(seconds=between_rounds)


def test_a_watcher_that_starts_again_keeps_to_the_same_times():
    first, second = first_times(next_round_of_watcher, watch(60), 2)

    for restart in (first + MOMENT, second - MOMENT):
        assert abs(next_round_of_watcher(watch(60), "cluster/a", restart) - second) < MOMENT


def test_the_checks_of_a_fleet_that_is_accepted_at_one_moment_are_spread_evenly():
    waits = [next_check(watch(60), f"cluster/c{number}", NOW) - NOW for number in range(5000)]

    in_each_tenth = Counter(wait // timedelta(seconds=315) for wait in waits)

    assert in_each_tenth.keys() == set(range(10))
    assert max(in_each_tenth.values()) < 575
