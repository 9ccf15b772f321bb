"""`tubemllm speed`."""

from argparse import Namespace
from pathlib import Path
from tempfile import TemporaryDirectory

from tubemllm.benchmark.speed.run import time_everything
from tubemllm.benchmark.speed.timing import yardstick


def speed(options: Namespace) -> int:
    unit = yardstick()
    print(f"A yardstick is {1000 * unit:.1f} ms.\n")
    print("| Interface | Feature | Input | Seconds | Yardsticks | Peak MB |\n" + "|---" * 6 + "|")
    with TemporaryDirectory() as scratch:
        timings = time_everything(options.folders, options.cine, options.count or 1, Path(scratch))
        for interface, (feature, given, seconds, peak) in timings:
            figures = f"{seconds:.3f}", f"{seconds / unit:.1f}", f"{peak:.0f}" if peak else ""
            print("|", " | ".join([interface, feature, given, *figures]), "|", flush=True)
    return 0
