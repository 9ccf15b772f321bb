"""`tubemllm benchmark` and `speed`, which compare methods and time features."""

from argparse import Namespace
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

from loky import cpu_count

from tubemllm.benchmark.speed.run import time_everything
from tubemllm.benchmark.speed.timing import yardstick

MOST_JOBS = 4  # by default; each holds its training images, about 3 GB


def benchmark(options: Namespace) -> int:
    from tubemllm.benchmark import run  # `speed` needs none of the extras that this does
    from tubemllm.datasets.manifest import read_manifest

    predictions = defaultdict(list)
    for name, folder in options.predictions:
        predictions[name].append(folder)
    rows = read_manifest(options.manifest)
    bench = run.make_bench(rows, options.out, options.size, options.device)
    jobs = run.plan(bench, options.model, predictions)
    usual = min(cpu_count(), MOST_JOBS) if options.device == "cpu" else 1
    run.run(bench, jobs, options.rows, options.jobs or usual)
    print(f"See {bench.folder.path / 'tables.md'} and {bench.folder.path / 'figures'}")
    return 0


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
