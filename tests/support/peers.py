"""Other people's servers, on free loopback ports."""

import atexit
import contextlib
import json
import socket
import subprocess

from tests.support.programs import need
from tests.support.waiting import until

NGINX = """
load_module /usr/lib/nginx/modules/ngx_rtmp_module.so;
pid {folder}/pid; error_log stderr; master_process off; daemon off; events {{}}
rtmp {{ access_log off; server {{ listen 127.0.0.1:{port}; application live {{ live on; }} }} }}
"""
_reserved = contextlib.ExitStack()
atexit.register(_reserved.close)


def free_port():
    """It stays bound, so the kernel gives it only to those who ask for it by number."""
    sock = _reserved.enter_context(socket.socket())
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    sock.bind(("127.0.0.1", 0))
    return sock.getsockname()[1]


def is_open(port):
    with socket.socket() as sock:
        return sock.connect_ex(("127.0.0.1", port)) == 0


def self_signed(folder, name="localhost"):
    """The paths of a certificate and its key."""
    certificate, key = folder / "certificate.pem", folder / "key.pem"
    command = [need("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2"]
    command += ["-subj", f"/CN={name}", "-addext", f"subjectAltName=DNS:{name}"]
    subprocess.run([*command, "-out", certificate, "-keyout", key], check=True, capture_output=True)
    return certificate, key


class Peer:
    def __init__(self, name, folder):
        self.port, self.rtsp_port, self.tls_port = free_port(), free_port(), free_port()
        config = folder / "config.yml"
        if name == "nginx":
            config.write_text(NGINX.format(folder=folder, port=self.port))
            command = [need("nginx"), "-e", "stderr", "-c", config]
        else:
            self.certificate, key = self_signed(folder)
            settings = dict.fromkeys(("hls", "srt", "webrtc"), False) | {
                "paths": {"all_others": {}},
                "rtspAddress": f"127.0.0.1:{self.rtsp_port}",
                "rtspTransports": ["tcp"],
                "rtmpAddress": f"127.0.0.1:{self.port}",
                "rtmpsAddress": f"127.0.0.1:{self.tls_port}",
                "rtmpEncryption": "optional",
                "rtmpServerCert": str(self.certificate),
                "rtmpServerKey": str(key),
            }
            config.write_text(json.dumps(settings))
            command = [need("mediamtx"), config]
        self._process = subprocess.Popen(command, cwd=folder)
        until(lambda: is_open(self.port))

    def url(self, name="live/show"):
        return f"rtmp://127.0.0.1:{self.port}/{name}"

    def stop(self):
        self._process.kill()
        self._process.wait()
