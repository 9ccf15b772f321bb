"""`tubemllm benchmark`."""

from argparse import Namespace
from collections import defaultdict

from loky import cpu_count

from tubemllm.benchmark import run
from tubemllm.datasets.manifest import read_manifest

MOST_JOBS = 4  # by default; each holds its training images, about 3 GB


def benchmark(options: Namespace) -> int:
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
