"""Runs the demo publisher, in a process of its own because encoding blocks."""

import json

from fanout.master.child_process import ChildProcess
from fanout.master.server import Server
from fanout.threads import off_loop

DEMO_STREAM = "live/demo"


class DemoProcess(ChildProcess):
    kind = "demo"

    def __init__(self, server: Server) -> None:
        query = f"?key={off_loop(server.keys.get_key, DEMO_STREAM)}" if server.needs_keys else ""
        super().__init__(DEMO_STREAM, "fanout.demo")
        # Not as an argument, where other users could read the key.
        address = server.rtmp.address.for_clients(local=True)
        arguments = str(address), DEMO_STREAM + query, server.settings.proxies
        self.socket.sendall(json.dumps(arguments).encode())
        self.socket.close()

    def on_stop(self) -> None:
        self.kill_process()
        super().on_stop()
