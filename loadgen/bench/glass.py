"""How far the player page is behind the publisher.

Each picture shows the time at which it was made, as stripes. The browser reads those back from the
video element and compares them with the same machine's clock.
"""

import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import av

from fanout.demo import HEIGHT, RATE, SAMPLE_RATE, WIDTH, X264
from loadgen.bench import figures
from loadgen.bench.chromium import chromium
from loadgen.launch import FANOUT, running

SECONDS, TARGET_MS = 30, 1000
JOIN_AFTER = 3.5
"""Late in a key frame interval, so that the page starts with the most to make up."""
BITS = 20
READ_STRIPES = """async ([bits, seconds]) => {
  const video = document.querySelector("video"), delays = [];
  const canvas = new OffscreenCanvas(bits, 1).getContext("2d", { willReadFrequently: true });
  canvas.imageSmoothingEnabled = false;
  let stalls = 0;
  video.addEventListener("waiting", () => stalls += !video.seeking);
  for (const end = Date.now() + 1000 * seconds; Date.now() < end;) {
    canvas.drawImage(video, 0, 0, bits, 1);
    const pixels = canvas.getImageData(0, 0, bits, 1).data;
    let made = 0;
    for (let bit = 0; bit < bits; bit++) made |= (pixels[4 * bit] > 127) << bit;
    delays.push((Date.now() - made) % 2 ** bits);
    await new Promise(resolve => setTimeout(resolve, 50));
  }
  return [delays, stalls];
}"""


def measure(scale: float) -> str:
    done = threading.Event()
    with running(FANOUT) as server, chromium() as browser, ThreadPoolExecutor(1) as pool:
        page = browser.new_page(viewport={"width": WIDTH, "height": HEIGHT})
        publishing = pool.submit(_publish, f"rtmp://127.0.0.1:{server.port}/live/clock", done)
        try:
            time.sleep(JOIN_AFTER)
            page.goto(f"http://127.0.0.1:{server.http_port}/live/clock")
            page.wait_for_selector("[data-state=live]")
            delays, stalls = page.evaluate(READ_STRIPES, [BITS, SECONDS * scale])
        finally:
            done.set()
            publishing.result()
        name = f"Chromium {browser.version.partition('.')[0]}"
    row = {
        "browser": name,
        "readings": str(len(delays)),
        "median": figures.milliseconds(statistics.median(delays)),
        "worst": figures.milliseconds(max(delays)),
        "stalls": str(stalls),
    }
    outcome = figures.outcome("always under 1 s behind", max(delays) < TARGET_MS)
    return figures.markdown(list(row), [list(row.values())]) + outcome


def _publish(url: str, done: threading.Event) -> None:
    with (
        av.open(f"sine=r={SAMPLE_RATE}", format="lavfi") as tone,
        av.open(url, "w", format="flv", options={"tcp_nodelay": "1"}) as output,
    ):
        video = output.add_stream("libx264", RATE, X264, width=WIDTH, height=HEIGHT)
        video.codec_context.time_base = Fraction(1, RATE)
        audio = output.add_stream("aac", SAMPLE_RATE, layout="mono")
        began, number = time.monotonic(), 0
        for sound in tone.decode(audio=0):
            while number / RATE <= (sound.time or 0):
                if done.wait(began + number / RATE - time.monotonic()):
                    return
                output.mux(video.encode(_picture_of_now(number)))
                number += 1
            output.mux(audio.encode(sound))


def _picture_of_now(number: int) -> av.VideoFrame:
    now = time.time_ns() // 1_000_000
    row = b"".join(bytes([255 * (now >> bit & 1)]) * (WIDTH // BITS) for bit in range(BITS))
    picture = av.VideoFrame(WIDTH, HEIGHT, "gray")
    picture.planes[0].update(row * HEIGHT)
    picture.pts = number
    return picture
