import pytest

WHO = """
    def on_play(request):
        print("plays:", request.protocol, request.address)
    def on_publish(request):
        print("publishes:", request.address)
"""


@pytest.fixture
def telling(write):
    """Flags for a server whose handlers log the address of each client."""
    return "--handlers", write(WHO)


@pytest.fixture
def front(tmp_path_factory):
    """Starts a `Haproxy` or an `Nginx` before these servers."""
    fronts = []

    def start(kind, *servers):
        fronts.append(kind(tmp_path_factory.mktemp("f")))
        return fronts[-1].start(*servers)

    yield start
    for started in fronts:
        started.stop()
