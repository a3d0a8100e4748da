"""Coverage-guided fuzzing: `python -m tests.fuzz TARGET [libFuzzer's flags] [an input]`."""

import logging
import sys
import tracemalloc
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["fanout"]):
    from tests.fuzz.budget import within_memory, within_time
    from tests.fuzz.seeds import SEEDS
    from tests.fuzz.targets import TARGETS

name, *arguments = sys.argv[1:]
folder = Path("build/fuzz") / name
corpus = folder / "corpus"
corpus.mkdir(parents=True, exist_ok=True)
for number, seed in enumerate(SEEDS[name]):
    (corpus / f"seed-{number}").write_bytes(seed)
if all(argument.startswith("-") for argument in arguments):
    arguments.append(str(corpus))

logging.disable()
flags = [
    "-max_len=4096",
    "-len_control=20",
    "-timeout=30",
    "-print_final_stats=1",
    f"-artifact_prefix={folder}/",
]
atheris.Setup([sys.argv[0], *flags, *arguments], within_time(within_memory(TARGETS[name])))
tracemalloc.start()  # once, since each start and stop leaks a little
atheris.Fuzz()
