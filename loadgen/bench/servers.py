"""The servers under comparison, and how each is set up."""

from pathlib import Path

from loadgen.launch import FANOUT, Server

NGINX_MODULE = Path("/usr/lib/nginx/modules/ngx_rtmp_module.so")
NGINX = f"""
load_module {NGINX_MODULE};
pid $folder/pid;
error_log stderr;
master_process off;
daemon off;
events {{ worker_connections 16384; }}
rtmp {{
    access_log off;
    server {{
        listen 127.0.0.1:$port;
        application live {{ live on; }}
    }}
}}
"""
SRS = """
pid $folder/pid;
listen 127.0.0.1:$port;
daemon off;
max_connections 16384;
query_latest_version off;
srs_log_level error;
srs_log_tank console;
vhost __defaultVhost__ { %s }
"""
SRS_LOW_DELAY = "min_latency on; tcp_nodelay on; publish { mr off; } play { mw_latency 100; }"
MEDIAMTX = """{"logLevel": "error", "rtmpAddress": "127.0.0.1:$port", "paths": {"all_others": {}},
"rtsp": false, "srt": false, "webrtc": false, %s}"""
MEDIAMTX_HLS = """ "hlsAddress": "127.0.0.1:$http_port", "hlsVariant": "fmp4" """

SERVERS = {
    "fanout": FANOUT,
    "fanout-350": FANOUT.with_flags("--max-delay", "350"),
    "nginx": Server(("nginx", "-e", "stderr", "-c", "$config"), NGINX, needs=NGINX_MODULE),
    "srs": Server(("srs", "-c", "$config"), SRS % ""),
    "srs-100": Server(("srs", "-c", "$config"), SRS % SRS_LOW_DELAY),
    "mediamtx": Server(("mediamtx", "$config"), MEDIAMTX % '"hls": false'),
}
HLS_SERVERS = {
    "mediamtx": Server(("mediamtx", "$config"), MEDIAMTX % MEDIAMTX_HLS, playlist="/index.m3u8"),
    "fanout": FANOUT,
}
