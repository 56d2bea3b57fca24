"""./dev bench: runs the benchmarks of this folder and prints their table, as Markdown."""

import argparse
import importlib
import math
import os
import platform
import re
import sys
import tempfile
import traceback
from collections.abc import Sequence
from pathlib import Path
from statistics import median

from bench import BENCHMARKS, Bench, Bound, Ratio, Row
from harness import HERE, run

MISSED = "MISSED"


def number(value: float) -> str:
    """With three significant digits, and no exponent."""
    decimals = max(0, 2 - math.floor(math.log10(abs(value)))) if value else 0
    return f"{value:,.{decimals}f}"


def figure(values: Sequence[float], unit: str) -> str:
    spread = f" ({number(min(values))}–{number(max(values))})" if len(set(values)) > 1 else ""
    return f"{number(median(values))} {unit}".rstrip() + spread


def ratios(row: Row) -> list[float]:
    """Round by round, since the machine's speed drifts between rounds."""
    return [ours / peer if peer > 0 else math.inf for ours, peer in zip(row.ours, row.peer)]


def interval(values: Sequence[float]) -> tuple[float, float]:
    """Holds the true median with 95% confidence, by the sign test. Up to 8 values: their ends."""
    ordered, n = sorted(values), len(values)
    skipped = 0
    while sum(math.comb(n, k) for k in range(skipped + 2)) / 2 ** n <= 0.025:
        skipped += 1
    return ordered[skipped], ordered[-1 - skipped]


def outcome(row: Row, bound: Bound) -> str:
    limit, values = (bound.times, ratios(row)) if isinstance(bound, Ratio) else (bound, row.ours)
    low, high = interval(values)
    return "met" if high <= limit else MISSED if low > limit else "level"


def verdict(row: Row, bound: Bound | None) -> str:
    if bound is None:
        return ""
    limit = f"{bound.times:g}×" if isinstance(bound, Ratio) else f"{bound:g} {row.unit}".rstrip()
    return f"{limit}: {outcome(row, bound)}"


def print_cells(*cells: str) -> None:
    widths = (60, 26, 32, 22, 15, 15)
    print("|", " | ".join(map(str.ljust, cells, widths)), "|", flush=True)


def print_row(row: Row) -> None:
    peer = ratio = ""
    if row.peer:
        peer = f"{row.peer_name}: {figure(row.peer, row.unit)}"
        low, high = interval(ratios(row))
        ratio = f"{median(ratios(row)):.3f}×" + (f" ({low:.3f}–{high:.3f})" if low < high else "")
    print_cells(row.work, figure(row.ours, row.unit), peer, ratio,
                verdict(row, row.must), verdict(row, row.aim))


def print_heading(options: argparse.Namespace) -> None:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    print(f"{model[1] if model else platform.machine()}, {len(os.sched_getaffinity(0))} cores, "
          f"Linux {platform.release()}, {run('perf', '--version').stdout.strip()}; "
          f"load {os.getloadavg()[0]:.1f} at the start.\n"
          f"Medians (least–most) at {options.scale:g}× the size. A ratio has its 95% interval, and "
          "is level with a bound that lies within that.\n")
    print_cells("Work", "mmapd", "Beside it", "Ratio", "Must", "Aim")
    print("|---" * 6 + "|")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="./dev bench", description="Measures mmapd beside perf. Exits 1 if a must is missed.")
    parser.add_argument("--list", action="store_true", help="name the benchmarks")
    parser.add_argument("--scale", type=float, default=1, help="times the usual size (1)")
    parser.add_argument("--rounds", type=int, default=5,
                        help="runs of each side (5); close rows take a multiple")
    parser.add_argument("--soak", type=float, default=30, metavar="SECONDS",
                        help="length of the soak (30)")
    parser.add_argument("names", nargs="*", metavar="NAME", help="run only these")
    options = parser.parse_args()
    for name in set(options.names) - set(BENCHMARKS):
        parser.error(f"there is no benchmark '{name}'; choose from {', '.join(BENCHMARKS)}")
    if min(options.scale, options.rounds, options.soak) <= 0:
        parser.error("--scale, --rounds and --soak must be above 0")
    return options


def main() -> int:
    for module in sorted(Path(__file__).parent.glob("*.py")):
        if module.stem != "main":
            importlib.import_module(module.stem)
    options = parse_options()
    if options.list:
        for name, function in BENCHMARKS.items():
            print(f"{name:12}{function.__doc__ or ''}".partition("\n")[0])
        return 0

    print_heading(options)
    all_hold = True
    for name in options.names or BENCHMARKS:
        with tempfile.TemporaryDirectory(prefix="mmapd-bench-") as scratch:
            try:
                bench = Bench(options.scale, options.rounds, options.soak, Path(scratch))
                for row in BENCHMARKS[name](bench):
                    print_row(row)
                    all_hold &= row.must is None or outcome(row, row.must) != MISSED
            except Exception:
                print_cells(name, "FAILED", "", "", "", "")
                traceback.print_exc()
                all_hold = False
            finally:
                HERE.close()
    return 0 if all_hold else 1


if __name__ == "__main__":
    sys.exit(main())
