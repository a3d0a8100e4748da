"""Carries out control requests."""

import contextlib
import functools
import logging
import os
import time
from time import monotonic
from typing import Any

import gevent
import msgspec

from actors import named, registry
from fanout.address import get_client_network
from fanout.connection import state
from fanout.context.overrides import Overrides
from fanout.control import reports, requests
from fanout.drain import Drain
from fanout.errors import UserError
from fanout.inspection.messages import REPORT_EVERY, Examine, Expel, Expelled, TakeProfile
from fanout.master import recordings
from fanout.master.asker import Asker, unless_refused
from fanout.master.gathering import gather, gather_streams
from fanout.master.keeper import RecheckKeys
from fanout.state_file import get_state_directory
from fanout.threads import off_loop

log = logging.getLogger("fanout")
COUNTED_AFTER = 2 * REPORT_EVERY
"""By then a viewer who got in, or came over in an upgrade, has been reported."""


@functools.singledispatch
def answer(request: requests.Request, asker: Asker) -> Any:
    raise NotImplementedError


@answer.register
def _top(request: requests.Top, asker: Asker) -> reports.Moment:
    journal, answers = asker.server.journal, gather(asker.server, request) if request.limit else {}
    rows = [row for rows in answers.values() for row in rows.actors]
    for worker in asker.server.workers.keys() - answers.keys():
        rows += [row for row in journal.last_known_actors(worker) if row.matches(request.filter)]
    actors = reports.ranked(rows, request.sort)[: request.limit]
    return msgspec.structs.replace(journal.now(), actors=actors)


@answer.register
def _history(request: requests.History, asker: Asker) -> list[reports.Moment]:
    return [moment for moment in asker.server.journal.history if moment.time > request.after]


@answer.register
def _streams(_: requests.Streams, asker: Asker) -> list[reports.StreamRow]:
    return gather_streams(asker.server)


@answer.register
def _viewers(request: requests.Viewers, asker: Asker) -> list[reports.ViewerRow]:
    rows = [row for rows in gather(asker.server, request).values() for row in rows.viewers]
    return sorted(rows, key=lambda row: -row.lag)[: request.limit]


@answer.register
def _tree(request: requests.Tree, asker: Asker) -> reports.Supervision:
    trees = [tree for rows in gather(asker.server, request).values() for tree in rows.trees]
    return reports.Supervision(trees, list(reversed(asker.server.journal.crashes)))


@answer.register
def _inspect(request: requests.Inspect, asker: Asker) -> Any:
    worker, number = asker.locate(request.id)
    stuck = asker.server.journal.stuck(worker)
    if stuck and stuck.actor and stuck.actor.id == reports.actor_id(worker, number):
        return reports.Details(stuck.actor, "stuck", stuck.stack)
    return asker.ask(worker, Examine(number))


@answer.register
def _sample(request: requests.Sample, asker: Asker) -> Any:
    worker, number = asker.locate(request.id)
    return asker.ask(worker, TakeProfile(number, request.seconds), takes=request.seconds)


@answer.register
def _evaluate(request: requests.Evaluate, asker: Asker) -> Any:
    return asker.ask(request.worker, request, takes=requests.SHELL_WAIT_LIMIT)


@answer.register
def _kick(request: requests.Kick, asker: Asker) -> str:
    server, (worker, number) = asker.server, asker.locate(request.id)
    target: Expelled = asker.ask(worker, Expel(number, dry_run=True))
    done = f"{'stopped' if target.actor.kind == 'stream' else 'closed'} {target.actor.title}"
    expiry = time.time() + request.block_seconds

    def add_block(overrides: Overrides) -> None:
        overrides.blocks.get_table(target.action)[target.subject] = expiry

    try:
        if request.block_seconds:  # first, since clients come back at once
            done += f"; {target.subject} may not {target.action} for {request.block_seconds:g} s"
            server.overrides.apply_change(add_block, server.workers.values())
    finally:
        asker.ask(worker, Expel(number))
        log.info("the operator %s", done)
    return done


@answer.register
def _unblock(request: requests.Unblock, asker: Asker) -> str:
    server, subjects = asker.server, {request.subject.strip("/ ")}
    with contextlib.suppress(ValueError):  # it is a stream name or a network
        subjects.add(get_client_network(request.subject))
    blocks = server.overrides.current.blocks
    blocks.remove_expired()
    if not (subjects := subjects & {*blocks.play, *blocks.publish}):
        raise UserError("that address or stream name is not blocked: see `fanout overrides`")

    def remove_blocks(overrides: Overrides) -> None:
        for subject in subjects:
            overrides.blocks.play.pop(subject, None)
            overrides.blocks.publish.pop(subject, None)

    server.overrides.apply_change(remove_blocks, server.workers.values())
    log.info("the operator %s", done := f"unblocked {' and '.join(sorted(subjects))}")
    return done


@answer.register
def _list_overrides(_: requests.ListOverrides, asker: Asker) -> list[reports.OverrideRow]:
    return asker.server.overrides.current.list_rows()


@answer.register
def _reload(request: requests.Reload | requests.Rollback, asker: Asker) -> Any:
    return unless_refused(named("reloader").ask(request, timeout=requests.LONGEST_RELOAD))


@answer.register
def _drain(request: requests.Drain, asker: Asker) -> reports.Draining:
    drain, journal = Drain(asker.server.board), asker.server.journal
    if request.action == "begin":
        drain.begin(request.notice)
    elif request.action == "undo":
        drain.undo()
    if journal.is_draining != drain.is_on:
        journal.is_draining = drain.is_on
        log.info("the operator %s the drain", "began" if drain.is_on else "undid")
    gevent.sleep(asker.server.taken_over_at + COUNTED_AFTER - monotonic())
    viewers, left = journal.now().viewers, drain.notice_left
    is_over = drain.is_on and left < -COUNTED_AFTER and not viewers
    return reports.Draining(drain.is_on, max(0.0, left), viewers, is_over)


@answer.register
def _upgrade(request: requests.Upgrade, asker: Asker) -> Any:
    return unless_refused(named("reloader").ask(request, timeout=requests.LONGEST_UPGRADE))


@answer.register
def _key(request: requests.Key, asker: Asker) -> reports.PublishTo:
    server = asker.server
    if request.rotate:
        off_loop(server.keys.rotate_key, request.name)
        log.info("the operator rotated the key of %s", request.name)
        named("keeper").ask(RecheckKeys())
    key = off_loop(server.keys.get_key, request.name)
    return reports.PublishTo(str(server.rtmp.address.for_clients()), key)


@answer.register
def _token(request: requests.Token, asker: Asker) -> Any:
    if request.rotate:
        off_loop(asker.server.api_token.rotate_token)
        log.info("the operator rotated the API token")
    return off_loop(asker.server.api_token.load_token)


@answer.register
def _identify(_: requests.Identify, asker: Asker) -> reports.Identity:
    server = asker.server
    state_dir = os.path.realpath(get_state_directory(server.settings))
    return reports.Identity(server.config_file, state_dir, str(server.rtmp.address))


@answer.register
def _record(request: requests.Record, asker: Asker) -> str:
    done = recordings.override_recording(asker.server, request.name, request.is_on)
    log.info("by the operator's choice, %s", done)
    return done


@answer.register
def _move(request: requests.Move, asker: Asker) -> str:
    worker, number = asker.locate(request.id)
    connection = registry.resolve(asker.node_of(worker), number)
    successor = connection.ask(state.Move(asker.node_of(request.worker)))
    if successor is None:
        raise UserError(f"{request.id} is not a publisher or viewer that can move")
    return reports.actor_id(request.worker, successor.id)
