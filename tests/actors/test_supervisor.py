import pytest
from gevent.event import Event

from actors import Child, Restart, Supervisor, wait_for_end
from tests.actors.support import Call, Note, Pal, until


def starter(started):
    def start():
        started.append(Pal().launch())
        return started[-1].ref

    return start


@pytest.mark.parametrize(
    ("restart", "crashes", "starts"),
    [
        (Restart.ALWAYS, False, 2),
        (Restart.ON_CRASH, True, 2),
        (Restart.ON_CRASH, False, 1),
        (Restart.NEVER, True, 1),
    ],
)
def test_a_child_is_restarted_by_its_rule_and_its_sibling_left_alone(restart, crashes, starts):
    started, siblings = [], []
    supervisor = Supervisor([Child(starter(started), restart), Child(starter(siblings))]).launch()
    first = until(lambda: started)[0].ref
    first.tell(Note("crash")) if crashes else first.stop()
    until(lambda: first not in supervisor.children)
    assert (len(started), len(siblings)) == (starts, 1)


def test_past_its_budget_a_supervisor_crashes_and_its_own_supervisor_takes_over():
    started, siblings = [], []
    children = [Child(starter(started)), Child(starter(siblings))]
    top = Supervisor([Child(lambda: Supervisor.start(children, max_restarts=2))]).launch()
    [inner] = until(lambda: top.children)
    for count in range(1, 4):
        until(lambda: len(started) == count)  # noqa: B023
        started[-1].ref.tell(Note("crash"))
    assert "more than 2 restarts" in wait_for_end(inner, timeout=5).crash.error
    until(lambda: len(siblings) == 2)
    assert siblings[0].stopped


def test_children_stop_in_reverse_and_a_stuck_one_is_killed():
    started, watcher = [], Pal().launch()
    supervisor = Supervisor.start([Child(starter(started), stop_timeout=0.05)] * 3)
    for child in until(lambda: started):
        watcher.monitor(child.ref)
    started[0].ref.tell(Call(Event().wait))
    supervisor.stop()
    until(lambda: len(watcher.downs) == 3)
    assert [down.ref for down in watcher.downs] == [child.ref for child in reversed(started)]


def test_a_restart_that_fails_is_tried_again_and_leaves_no_name_behind():
    attempts = []

    class Flaky(Pal):
        def __init__(self):
            super().__init__()
            self.register("flaky")
            attempts.append(self.ref)
            if len(attempts) == 2:
                raise OSError("not now")

    supervisor = Supervisor([Child(Flaky.start)]).launch()
    until(lambda: attempts)[0].stop()
    until(lambda: len(attempts) == 3 and list(supervisor.children) == attempts[2:])
