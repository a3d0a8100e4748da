import pytest

from actors import registry
from tests.actors.support import until


@pytest.fixture(autouse=True)
def no_actor_is_left():
    yield
    for actor in list(registry.actors.values()):
        actor.kill()
    until(lambda: not registry.actors)
