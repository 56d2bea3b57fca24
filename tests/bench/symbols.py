"""What it costs to know which files were mapped, and to name an address in them."""

import shutil
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from bench import MIB, PATIENCE, Bench, Row, benchmark, bytes_in, measure
from harness import MMAPCTL, Log, Place, ask
from recorders import Mmapd


def reading_cpu(recorder: Mmapd) -> float:
    """Seconds so far, in the threads that read mapped files."""
    tasks = Path(f"/proc/{recorder.recording.pid}/task").iterdir()
    return sum(int((task / "schedstat").read_text().split()[0]) / 1e9 for task in tasks
               if (task / "comm").read_text() == "mmapd-objects\n")


@benchmark("symbols")
def symbols(bench: Bench) -> Iterator[Row]:
    """Running one program over and over; storing the symbols of Node.js, and looking one up."""
    count = bench.size(2000)

    def repeat() -> float:
        with closing(Place()) as place:
            shell = place.spawn("sh", "-c", """while read n; do
                for i in $(seq $n); do /bin/ls / >/dev/null; done; echo done; done""")
            recorder = Mmapd(bench, "-F", 0, "--pid", shell.pid)
            ask(shell, "1")
            time.sleep(2)  # Until the first reading of each file is over.
            before = reading_cpu(recorder)
            ask(shell, str(count))
            recorder.recording.log.wait_past()
            spent = reading_cpu(recorder) - before
            recorder.finish()
        return spent / count * 1e6

    yield Row(f"{count:,} runs of ls: CPU for identifying files, each", "µs",
              bench.alternate(repeat, rounds=min(bench.rounds, 2))[0])

    node = Path(shutil.which("node") or "node").resolve()
    with closing(Place()) as place:
        process = place.spawn(node, "-e", "process.stdin.on('data', () => console.log('here'))")
        ask(process)
        recorder = Mmapd(bench, "-F", 0, "--pid", process.pid)
        recorder.finish()
    log = Log(recorder.path)
    code = max((row for row in log.json("maps", process.pid, timeout=PATIENCE)
                if row["perms"] == "r-xp" and row["path"]),
               key=lambda row: int(row["end"], 16) - int(row["start"], 16))
    middle = hex((int(code["start"], 16) + int(code["end"], 16)) // 2)
    lookups, = bench.alternate(
        lambda: measure(MMAPCTL, "-D", log.directory, "resolve", process.pid, middle))
    yield Row("Node.js and its libraries: size of the store", "MiB",
              [bytes_in(log.directory / "store") / MIB])
    yield Row("Naming one address in Node.js: CPU", "s", [run.cpu for run in lookups])
