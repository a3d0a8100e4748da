"""The real HAProxy and nginx, running the shipped files with other addresses and paths."""

import contextlib
import csv
import grp
import os
import pwd
import socket
import ssl
import subprocess
import threading
from http.client import HTTPConnection, HTTPSConnection
from pathlib import Path
from types import SimpleNamespace

from tests.support.clients import Publisher
from tests.support.peers import free_port, is_open, self_signed
from tests.support.programs import need
from tests.support.waiting import until

DEPLOY = Path(__file__).parents[2] / "deploy"
USER, GROUP = pwd.getpwuid(os.getuid()).pw_name, grp.getgrgid(os.getgid()).gr_name


def shipped(name, changes):
    text = (DEPLOY / name).read_text()
    for old, new in changes.items():
        assert old in text, old
        text = text.replace(old, str(new))
    return text


class Front:
    """It has what the scripted clients need of a `Server`."""

    def __init__(self, folder):
        self.folder, self.clients, self.process = folder, [], None
        self.certificate = folder / "fanout.pem"
        self.certificate.write_text("".join(path.read_text() for path in self_signed(folder)))
        self.tls = ssl.create_default_context(cafile=self.certificate)
        self.http_port, self.https_port = free_port(), free_port()

    def launch(self, *command):
        output = self.folder / "output"
        with output.open("w") as file:
            self.process = subprocess.Popen(command, stdout=file, stderr=file)

        def is_listening():
            assert self.process.poll() is None, output.read_text()
            return is_open(self.https_port)

        until(is_listening)

    def get(self, path, source="127.0.0.1", secure=False, **headers):
        options = {"timeout": 20, "source_address": (source, 0)}
        if secure:
            connection = HTTPSConnection("localhost", self.https_port, context=self.tls, **options)
        else:
            connection = HTTPConnection("127.0.0.1", self.http_port, **options)
        with contextlib.closing(connection):
            connection.request("GET", path, headers=headers)
            response = connection.getresponse()
            response.body = response.read()
        return response

    def stop(self):
        for client in self.clients:
            client.close()
        if self.process:
            self.process.terminate()
            self.process.wait(20)


class Haproxy(Front):
    def start(self, origin, edges):
        self.port, self.rtmps_port, self.publish_port = (free_port() for _ in range(3))
        binds = {1935: self.port, 1936: self.rtmps_port, 1937: self.publish_port}
        binds |= {80: self.http_port, 443: self.https_port}
        changes = {f"bind :{old}": f"bind 127.0.0.1:{new}" for old, new in binds.items()}
        changes |= {
            "# source": "source",
            "/dev/log": self._collect_log(),
            "/run/haproxy": self.folder,
            "/etc/haproxy": self.folder,
            "user haproxy": f"user {USER}",
            "group haproxy": f"group {GROUP}",
            "10.0.0.10:1935": f"127.0.0.1:{origin.port}",
        }
        for host, edge in zip(("10.0.0.11", "10.0.0.12"), edges, strict=True):
            rtmp = f"127.0.0.1:{edge.port} check port {edge.http_port}"
            changes[f"{host}:1935 check port 8080"] = rtmp
            changes[f"{host}:8080"] = f"127.0.0.1:{edge.http_port}"
        (config := self.folder / "haproxy.cfg").write_text(shipped("haproxy.cfg", changes))
        # Its tables are otherwise sized for the machine's whole descriptor limit.
        self.launch(need("haproxy"), "-db", "-n", "200", "-f", config)
        return self

    def publisher(self, name):
        until(lambda: self.status_of("origin", "publish") == "UP")
        entrance = SimpleNamespace(port=self.publish_port, clients=self.clients)
        return Publisher(entrance, name, tls=self.tls)

    def status_of(self, server, proxy="play_rtmp"):
        with socket.socket(socket.AF_UNIX) as sock:
            sock.connect(str(self.folder / "admin.sock"))
            sock.sendall(b"show stat\n")
            with sock.makefile() as lines:
                rows = {(row["# pxname"], row["svname"]): row for row in csv.DictReader(lines)}
        return rows[proxy, server]["status"]

    def _collect_log(self):
        self.log, sink = "", socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        sink.bind(path := str(self.folder / "syslog"))

        def collect():
            while True:
                self.log += sink.recv(4096).decode()

        threading.Thread(target=collect, daemon=True).start()
        return path


class Nginx(Front):
    def start(self, server):
        folder = self.folder
        changes = {
            "10.0.0.11:8080": f"127.0.0.1:{server.http_port}",
            "listen 80": f"listen 127.0.0.1:{self.http_port}",
            "listen 443": f"listen 127.0.0.1:{self.https_port}",
        }
        changes |= dict.fromkeys(("/var/cache", "/etc/nginx", "/var/log/nginx"), folder)
        (folder / "site.conf").write_text(shipped("nginx.conf", changes))
        modules = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        scratch = "".join(f"{module}_temp_path {folder}/{module};" for module in modules)
        (config := folder / "nginx.conf").write_text(
            f"daemon off; user {USER} {GROUP}; pid {folder}/pid; error_log stderr; events {{}}"
            f"http {{ access_log off; {scratch} include {folder}/site.conf; }}"
        )
        self.launch(need("nginx"), "-c", config)
        return self

    @property
    def log(self):
        return "".join((self.folder / name).read_text() for name in ("fanout.log", "output"))

    def stored(self):
        return [path for path in (self.folder / "fanout-hls").rglob("*") if path.is_file()]
