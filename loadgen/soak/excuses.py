"""What a kill or a reconnect has to cost. Any other incident fails the soak."""

from loadgen.hls.rendition import HOLD_BACK
from loadgen.messages import Call, Gap, Habit, Incident, OffAir
from loadgen.soak.record import Kill, Record

IN_FLIGHT = 500
"""How long a frame may be in its stream's worker before the others have it."""
OPEN_SEGMENT = 2000
"""HLS also loses the segment that was being cut."""
NOTICE = 1000
"""How long it may take all workers, or a publisher, to learn of a change."""


def excuse(incident: Incident, record: Record) -> str:
    """Empty if there is none."""
    what, habit = incident.what, incident.habit
    if what in ("corrupt", "undecodable"):
        return ""
    if what == "gap":
        if habit in (Habit.SLOW, Habit.FROZEN):
            return "skips by slow viewers"
        if incident.gap and any(
            _lost_in(kill, incident, incident.gap, record) for kill in record.kills
        ):
            return "gaps where a stream's worker was killed"
        return ""
    if any(_was_on(kill, incident) for kill in record.kills):
        return "viewers on a killed worker"
    if what == "failure" and any(_joined_during(kill, incident) for kill in record.kills):
        return "joins as their stream's worker died"
    if what == "drop" and habit is Habit.FROZEN:
        return "frozen viewers closed"
    if what == "failure" and incident.text.endswith("HTTP 404") and _was_off_air(incident, record):
        return "requests while the publisher was away"
    return ""


def was_killed(off_air: OffAir, record: Record) -> bool:
    return any(
        off_air.stream in kill.streams
        and kill.stopped_at - IN_FLIGHT < off_air.at < kill.at + NOTICE
        for kill in record.kills
    )


def _was_on(kill: Kill, incident: Incident) -> bool:
    # An HLS player dials again by itself, and soon after that it has no excuse left.
    calls = incident.calls if incident.at < kill.at + OPEN_SEGMENT + NOTICE else incident.calls[-1:]
    return kill.at <= incident.at and _cut_off(kill, calls)


def _cut_off(kill: Kill, calls: list[Call]) -> bool:
    """A port is used again, so the connection must also be older than the kill."""
    return any(
        call.opened < kill.at and (call.server_port, call.own_port) in kill.connections
        for call in calls
    )


def _joined_during(kill: Kill, incident: Incident) -> bool:
    """Its socket, or a question about its stream, may have been on the way to that worker."""
    is_near = incident.dialled <= kill.at and kill.stopped_at <= incident.at <= kill.at + NOTICE
    return is_near and incident.stream in kill.streams


def _lost_in(kill: Kill, incident: Incident, gap: Gap, record: Record) -> bool:
    """It has all that the worker had time to pass on, and all since the publisher's return."""
    if incident.stream not in kill.streams or gap.found < gap.expected:
        return False
    comeback = record.next_on_air(incident.stream, kill.at)
    at_stake = IN_FLIGHT
    if incident.protocol == "hls":
        # Its own worker may have had the only copy of the segments that it had yet to fetch.
        at_stake += OPEN_SEGMENT * (1 + HOLD_BACK * _cut_off(kill, incident.calls))
    if comeback is None or gap.found != comeback.numbers[gap.kind]:
        return False
    # After a publisher's break, the first lost frame is much newer than the one before it.
    resumed = record.next_on_air(incident.stream, gap.after)
    lost_from = resumed.at if resumed and resumed.numbers[gap.kind] == gap.expected else gap.after
    return lost_from >= kill.stopped_at - at_stake


def _was_off_air(incident: Incident, record: Record) -> bool:
    for off in record.breaks:
        if off.stream == incident.stream and off.at - NOTICE * bool(off.fault) <= incident.at:
            comeback = record.next_on_air(off.stream, off.at)
            if comeback is None or incident.dialled <= comeback.at + NOTICE:
                return True
    return False
