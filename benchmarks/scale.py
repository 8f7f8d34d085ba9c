"""Round time and memory of `visionair simulate` with 1,000 and 10,000 devices. Linux only.

    python benchmarks/scale.py

A round's time runs from one round's end to the next's, so it includes scoring and storing.
Memory is the sum of the resident sets of the command and its workers. At both sizes 200 phones are
rendered, and the other devices reuse their photos.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path

import numpy as np

from visionair_server.rounds.run_store import RunStore

ROUNDS, PER_ROUND = 200, 100


def resident_mb(pid: int) -> float:
    total = 0.0
    with suppress(OSError, IndexError):
        status = Path(f"/proc/{pid}/status").read_text()
        total += int(status.split("VmRSS:")[1].split()[0]) / 1024
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            total += sum(resident_mb(int(child)) for child in children.read_text().split())
    return total


def measure(devices: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        options = f"simulate --devices {devices} --per-round {PER_ROUND} --rounds {ROUNDS} --out"
        command, samples = [sys.executable, "-m", "visionair", *options.split(), folder], []
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            while process.poll() is None:
                samples.append((time.time(), resident_mb(process.pid)))
                time.sleep(0.25)
        if process.returncode:
            raise SystemExit(process.returncode)
        with closing(RunStore.open(Path(folder))) as store:
            ends = np.array([record.finished_at for record in store.records()])
            rmse = store.note("results")["scores"]["federated"]["rmse"]
    times, megabytes = np.transpose(samples)
    by_round = {
        n: round(np.interp(ends[n - 1], times, megabytes)) for n in (10, 50, 100, ROUNDS - 2)
    }
    print(
        f"{devices} devices: {np.median(np.diff(ends)):.3f} s a round; "
        f"{times[-1] - times[0]:.0f} s in all; peak {megabytes.max():.0f} MB; "
        f"MB at round {by_round}; synthetic RMSE {rmse:.1f}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("devices", type=int, nargs="*", default=[1000, 10_000])
    for devices in parser.parse_args().devices:
        measure(devices)


if __name__ == "__main__":
    main()
