"""This process's supervision tree."""

from collections import Counter
from operator import attrgetter

from actors import Actor, Supervisor, registry
from fanout.control.reports import Branch, actor_id
from fanout.relay.relays import Relay
from fanout.stream.stream import Stream
from fanout.text import counted


def supervision_trees(worker: int | None) -> list[Branch]:
    kinds = Counter(map(attrgetter("kind"), registry.actors.values()))

    def branch(actor: Actor) -> Branch:
        kinds[actor.kind] -= 1
        found = Branch(actor_id(worker, actor.id), f"{actor.kind} {actor.name}".strip())
        if isinstance(actor, Supervisor):
            found.title += f", {counted(actor.restart_count, 'restart')}"
            children = (registry.actors.get(int(ref.id)) for ref in actor.children)
            found.children = [branch(child) for child in children if child is not None]
        elif isinstance(actor, Stream) and actor.relays:
            found.children = [branch(relay) for relay in actor.relays.running]
        elif isinstance(actor, Relay):
            found.title += f" {actor.status.peer}, {actor.status.state}"
        return found

    trees = [branch(actor) for actor in registry.actors.values() if actor.kind == "supervisor"]
    streams = (actor for actor in registry.actors.values() if isinstance(actor, Stream))
    trees += [branch(stream) for stream in streams if stream.relays and stream.relays.running]
    if trees and (rest := +kinds):
        counts = ", ".join(counted(count, kind) for kind, count in rest.most_common())
        trees[0].children.append(Branch("", f"not restarted: {counts}"))
    return trees
