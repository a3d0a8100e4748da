"""Every setting, defined once for the flags, the FANOUT_* variables and the config file."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from fanout.cpu_quota import get_usable_core_count


def about(metavar: str, description: str, **limits: Any) -> Meta:
    return Meta(description=description, extra={"metavar": metavar}, **limits)


def seconds(description: str, least: float) -> Meta:
    return about("SECONDS", description, ge=least, le=86_400)


NEED_RESTART = (
    "rtmp",
    "http",
    "admin",
    "workers",
    "control",
    "demo",
    "state_dir",
    "watch",
    "log_format",
)
"""A reload changes all the others."""


class StreamRules(Struct):
    source: str = ""
    on_demand: bool = False
    fallback: str = ""
    push: list[str] = []


class Settings(Struct):
    rtmp: Annotated[
        str, about("HOST:PORT", "Where encoders and players connect. Port 0 picks a free one.")
    ] = "127.0.0.1:1935"
    http: Annotated[str, about("HOST:PORT", "Where browsers and HTTP players connect.")] = (
        "127.0.0.1:8080"
    )
    admin: Annotated[
        str, about("HOST:PORT", "Where metrics and the stream list are served. Default: off.")
    ] = ""
    api_token: Annotated[
        str, about("TOKEN", "The bearer token for --admin off loopback. Default: a generated one.")
    ] = ""
    workers: Annotated[
        int, about("N", "Worker processes. Default: one for each usable core.", ge=1, le=256)
    ] = field(default_factory=lambda: min(256, get_usable_core_count()))
    max_delay: Annotated[
        int, about("MS", "The longest a frame waits to be merged with others.", ge=0, le=2000)
    ] = 100
    control: Annotated[
        str, about("PATH", "The control socket. Default: one in a private runtime folder.")
    ] = ""
    demo: Annotated[bool, about("", "Publish a test picture and a tone as live/demo.")] = False
    require_key: Annotated[bool, about("", "Ask publishers for keys even on loopback.")] = False
    state_dir: Annotated[
        str, about("PATH", "Where keys, the API token and overrides are kept. Default: by XDG.")
    ] = ""
    grace: Annotated[float, seconds("How long viewers wait for a publisher.", 0)] = 30
    idle_timeout: Annotated[
        float, seconds("A client that neither sends frames nor plays is closed after this.", 1)
    ] = 30
    max_lag: Annotated[
        float, seconds("A viewer this far behind skips to the newest key frame.", 0.5)
    ] = 5
    stuck_timeout: Annotated[
        float, seconds("A viewer that takes no data for this long is closed.", 1)
    ] = 30
    max_connections: Annotated[
        int, about("N", "Clients in all. Viewers may take 95% of them.", ge=10)
    ] = 200_000
    max_per_address: Annotated[
        int, about("N", "Clients from one address, loopback apart.", ge=1)
    ] = 2000
    max_streams: Annotated[int, about("N", "Streams that have a publisher.", ge=1)] = 10_000
    hang_timeout: Annotated[
        float, seconds("A worker whose loop stands still this long is replaced.", 1)
    ] = 5
    small_audience: Annotated[
        int, about("N", "Up to this many viewers are brought to their stream's worker.", ge=0)
    ] = 16
    allow_origins: Annotated[
        list[str], about("ORIGIN,...", "Other sites that may embed streams, or *.")
    ] = []
    allow_hosts: Annotated[
        list[str], about("HOST,...", "Further host names that a loopback listener answers to.")
    ] = []
    proxies: Annotated[
        list[str], about("NETWORK,...", "Your load balancers, which must send a PROXY header.")
    ] = []
    caches: Annotated[
        list[str], about("NETWORK,...", "Your HTTP caches, which must send X-Forwarded-For.")
    ] = []
    origin: Annotated[
        list[str], about("URL,...", "Be an edge: pull the streams that viewers ask for from here.")
    ] = []
    record: Annotated[str, about("PATH", "The folder to record streams in. Default: off.")] = ""
    record_streams: Annotated[
        list[str], about("PATTERN,...", "Which streams are recorded, such as live/*. Default: all.")
    ] = field(default_factory=lambda: ["*"])
    record_rotate: Annotated[
        float, seconds("After this long, the next key frame opens a new file.", 1)
    ] = 900
    record_keep: Annotated[
        float, about("HOURS", "Older recordings are deleted. 0 keeps them.", ge=0, le=1e6)
    ] = 0
    record_max_size: Annotated[
        float, about("GB", "Past this, the oldest recordings go. 0 is no limit.", ge=0, le=1e9)
    ] = 0
    record_buffer: Annotated[
        int, about("MB", "What may wait for the disk in each worker.", ge=1, le=1 << 20)
    ] = 256
    serve_recordings: Annotated[bool, about("", "Let viewers fetch recordings over HTTP.")] = False
    handlers: Annotated[str, about("PATH", "A Python file of your own rules.")] = ""
    watch: Annotated[bool, about("", "Reload when the handlers or the config change.")] = False
    handler_compute_limit: Annotated[
        int, about("MS", "A handler that uses this much CPU without waiting is stopped.", ge=10)
    ] = 250
    handler_timeout: Annotated[
        float, about("SECONDS", "A handler that takes this long is stopped.", ge=0.1, le=60)
    ] = 5
    handler_replaces_keys: Annotated[
        bool, about("", "Let on_publish alone decide who publishes, with no key check.")
    ] = False
    handler_replaces_origin: Annotated[
        bool, about("", "Let this edge's on_play decide who sees what its origin protects.")
    ] = False
    log_format: Annotated[Literal["text", "json"], about("FORMAT", "text or json.")] = "text"
    keys: dict[str, str] = {}
    """Publish keys by stream name. Only the file can set them."""
    streams: dict[str, StreamRules] = {}
    """Likewise."""

    def update(self, new: Settings) -> None:
        """In place, since all the actors of a process share one."""
        for name in self.__struct_fields__:
            setattr(self, name, getattr(new, name))
