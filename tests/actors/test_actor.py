import socket
import time
import weakref

import gevent
import pytest
from gevent.event import Event

from actors import ActorDeadError, MailboxFullError, Overflow, Timeout, breathe, named, wait_for_end
from actors.counters import counters_of
from tests.actors.support import Call, Note, Pal, until


def throw(error):
    raise error


def burn(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        pass


def held(actor):
    """Keeps the actor inside a handler until the returned event is set."""
    entered, release = Event(), Event()
    actor.ref.tell(Call(lambda: entered.set() or release.wait()))
    assert entered.wait(5)
    return release


def test_messages_are_handled_in_order_and_ask_gets_the_result():
    pal = Pal().launch()
    assert all(pal.ref.tell(number) for number in range(5))
    assert pal.ref.ask("last") == "last"
    assert pal.heard == [0, 1, 2, 3, 4, "last"]


def test_a_waiting_handler_holds_up_its_own_mail_and_nobody_else():
    waiting, other = Pal().launch(), Pal().launch()
    release = held(waiting)
    with pytest.raises(Timeout):
        waiting.ref.ask("late", timeout=0.01)
    assert other.ref.ask("now") == "now"
    assert waiting.heard == []
    release.set()
    until(lambda: waiting.heard == ["late"])


@pytest.mark.parametrize(
    "error",
    [ValueError("no"), SystemExit(3), KeyboardInterrupt(), gevent.Timeout(), gevent.GreenletExit()],
)
def test_any_exception_ends_that_actor_alone_with_a_report(error):
    victim, watcher = Pal("victim").launch(), Pal().launch()
    watcher.monitor(victim.ref)
    failing = victim.ref.ask(Call(lambda: throw(error)), block=False)
    behind = victim.ref.ask("never", block=False)
    for future in (failing, behind):
        with pytest.raises(ActorDeadError, match=r"pal victim .* crashed on Call"):
            future.get(timeout=5)
    [down] = until(lambda: watcher.downs)
    assert type(error).__name__ in down.crash.error
    assert "in throw" in down.crash.traceback
    assert victim.stopped
    assert watcher.ref.is_alive()
    assert victim.ref.tell("anyone?") is False


def test_stop_comes_after_waiting_mail_and_kill_before_it():
    polite, stuck = Pal().launch(), Pal().launch()
    polite.ref.tell("first")
    assert polite.ref.stop(timeout=5) is True
    assert polite.heard == ["first"]
    held(stuck)
    stuck.ref.tell("never")
    stuck.kill()
    assert "Killed" in wait_for_end(stuck.ref, timeout=5).crash.error
    assert stuck.heard == []


def test_monitoring_the_dead_answers_at_once_and_demonitoring_is_final():
    watcher, dead, forgotten = Pal().launch(), Pal.start(), Pal.start()
    release = held(watcher)
    watcher.monitor(forgotten)
    dead.stop(), forgotten.stop()
    watcher.demonitor(forgotten)
    watcher.monitor(dead)
    release.set()
    watcher.ref.ask("sync")
    assert [(down.ref, down.crash) for down in watcher.downs] == [(dead, None)]


def test_a_name_passes_to_a_new_holder():
    by_name = named("pal")
    for _ in range(2):
        with pytest.raises(ActorDeadError):
            by_name.ask("nobody")
        holder = Pal().launch()
        holder.register("pal")
        with pytest.raises(ValueError, match="taken"):
            Pal().register("pal")
        assert by_name.ask(Note("hello")) == holder.ref
        by_name.stop()


@pytest.mark.parametrize(
    ("rule", "kept"), [(Overflow.REFUSE, [0, 1]), (Overflow.DROP_OLDEST, [2, 3])]
)
def test_a_full_mailbox_follows_its_rule_and_still_takes_a_stop(rule, kept):
    pal = type("Small", (Pal,), {"mailbox_limit": 2, "mailbox_overflow": rule})().launch()
    release = held(pal)
    futures = [pal.ref.ask(number, block=False) for number in range(4)]
    stopped = pal.ref.stop(block=False)
    release.set()
    assert stopped.get(timeout=5)
    assert pal.heard == kept
    assert counters_of(pal).dropped == 2
    for number in {0, 1, 2, 3} - set(kept):
        with pytest.raises(MailboxFullError):
            futures[number].get()


def test_a_busy_actor_grows_its_own_mailbox_and_starves_nobody():
    busy, other = Pal().launch(), Pal().launch()
    for _ in range(500):
        busy.ref.tell(Call(lambda: burn(0.005)))
    other.after(0.001, "timer")
    until(lambda: other.heard)
    assert other.ref.ask("mail") == "mail"
    assert counters_of(busy).mailbox > 400


def test_counters_are_read_from_outside_and_charge_only_running_time():
    class Heavy:
        weight = 7

    waiting, working = Pal().launch(), Pal().launch()
    held(waiting)
    waiting.ref.tell(Heavy()), waiting.ref.tell("light")
    working.ref.ask(Call(lambda: burn(0.05)))
    stuck, busy = counters_of(waiting), counters_of(working)
    assert (stuck.mailbox, busy.mailbox, busy.messages) == (8, 0, 2)
    assert stuck.mailbox_age >= 0.05
    assert stuck.cpu_seconds < 0.05 <= busy.cpu_seconds


def test_a_repeating_timer_never_piles_up_and_a_cancelled_one_is_withdrawn():
    pal = Pal().launch()
    release = held(pal)
    pal.every(0.001, "tick")
    cancelled = pal.after(0, "cancelled")
    pal.after(0.03, "later")
    until(lambda: "later" in [letter[0] for letter in pal.mailbox.letters])
    assert counters_of(pal).mailbox == 3
    cancelled.cancel()
    release.set()
    until(lambda: pal.heard.count("tick") > 3)
    assert "cancelled" not in pal.heard


def test_a_socket_watch_fires_once_for_each_arming():
    pal, (ours, theirs) = Pal().launch(), socket.socketpair()
    with ours, theirs:
        watch = pal.when_readable(ours.fileno(), "readable")
        theirs.send(b"x")
        for count in (1, 2):
            watch.arm()
            until(lambda: pal.heard.count("readable") >= count)  # noqa: B023
            pal.after(0.02, count)
            until(lambda: count in pal.heard)  # noqa: B023
        assert pal.heard == ["readable", 1, "readable", 2]


def test_a_stopped_actor_is_freed_without_the_garbage_collector():
    pal, other = Pal().launch(), Pal().launch()
    pal.every(60, "tick"), pal.monitor(other.ref)
    ref, remains = pal.ref, weakref.ref(pal)
    del pal
    ref.stop()
    assert remains() is None
    assert not other.mailbox.watchers


def test_pykkas_proxies_work():
    assert Pal("anna").launch().ref.proxy().name.get(timeout=5) == "anna"


def test_a_timeout_left_behind_by_a_crash_hits_nobody_else():
    Pal.start().tell(Call(lambda: (gevent.Timeout(0.02).start(), throw(ValueError()))))
    bystanders = [Pal.start().ask(Call(lambda: gevent.sleep(0.1)), block=False) for _ in range(9)]
    assert [future.get(timeout=5) for future in bystanders] == [None] * 9


def test_a_long_handler_that_breathes_lets_the_loop_poll_and_others_run():
    other, (ours, theirs) = Pal().launch(), socket.socketpair()

    def work():
        for step in range(5):
            if step == 2:
                other.when_readable(ours.fileno(), "meanwhile").arm()
            burn(0.005)
            breathe()
        return list(other.heard)

    with ours, theirs:
        theirs.send(b"x")
        assert Pal.start().ask(Call(work)) == ["meanwhile"]


@pytest.mark.parametrize("seconds", [0.0025, 0.03])
def test_an_urgent_actor_waits_for_few_of_a_crowd_between_its_slices(seconds):
    class Urgent(Pal):
        is_urgent = True

    order, urgent, crowd = [], Urgent().launch(), [Pal().launch() for _ in range(100)]
    for _ in range(5):
        urgent.ref.tell(Call(lambda: burn(seconds) or order.append("urgent")))
    for pal in crowd:
        pal.ref.tell(Call(lambda: burn(0.002) or order.append("crowd")))
    until(lambda: len(order) == 105)
    assert "urgent" not in order[25:]
