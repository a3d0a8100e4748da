"""A child process. Its job comes on standard input, where no one else can read a key."""

import gc
import resource
import sys

import msgspec

from fanout.process import follow_master
from loadgen.audience import Audience
from loadgen.messages import Publish, Watch
from loadgen.publishers import Publishers


def main() -> None:
    follow_master()
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    job = msgspec.json.decode(sys.stdin.buffer.readline(), type=Watch | Publish)
    loop = Audience(job) if isinstance(job, Watch) else Publishers(job)
    gc.disable()  # a collection would show as delay, and the Trail undoes its own links
    print(flush=True)
    loop.run()


if __name__ == "__main__":
    main()
