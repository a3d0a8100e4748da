"""Only links that you have signed may play, and only until they expire.

export PLAY_SECRET=a-long-random-text
fanout serve --handlers examples/signed_urls.py
python examples/signed_urls.py live/show 3600    # prints the path for a link that lasts an hour
"""

import hmac
import os
import sys
import time

from fanout import Reject, Request

SECRET = os.environ["PLAY_SECRET"].encode()


def signature(name: str, expires: str) -> str:
    return hmac.new(SECRET, f"{expires} {name}".encode(), "sha256").hexdigest()


def on_play(request: Request) -> None:
    expires, given = request.query.get("expires", ""), request.query.get("signature", "")
    is_signed = hmac.compare_digest(given.encode(), signature(request.name, expires).encode())
    if not is_signed or not expires.isdecimal():
        raise Reject("this link is not signed")
    if int(expires) < time.time():
        raise Reject("this link has expired")


if __name__ == "__main__":
    name, until = sys.argv[1], str(int(time.time()) + int(sys.argv[2]))
    print(f"{name}?expires={until}&signature={signature(name, until)}")
