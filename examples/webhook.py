"""A web service of yours decides who may play: 2xx admits, and anything else refuses.

AUTH_URL=http://127.0.0.1:9000/may-play fanout serve --handlers examples/webhook.py
"""

import http.client
import json
import logging
import os
import urllib.request

from fanout import Reject, Request

AUTH_URL = os.environ["AUTH_URL"]
# It follows no redirect, since a login page answers 200 too.
opener = urllib.request.OpenerDirector()
opener.add_handler(urllib.request.HTTPHandler())
opener.add_handler(urllib.request.HTTPSHandler())


def on_play(request: Request) -> None:
    facts = {"name": request.name, "address": request.address, "query": request.query}
    headers = {"Content-Type": "application/json"}
    question = urllib.request.Request(AUTH_URL, json.dumps(facts).encode(), headers)
    try:
        with opener.open(question, timeout=3) as answer:  # only this client waits
            status = answer.status
        if status >= 500:
            raise OSError(f"status {status}")
    except (OSError, http.client.HTTPException) as error:
        # An uncaught error would refuse the client too, but with a generic reason.
        logging.getLogger(__name__).warning("the service at AUTH_URL failed: %s", error)
        raise Reject("your access cannot be checked just now") from None
    if status >= 300:
        raise Reject("you may not watch this stream")
