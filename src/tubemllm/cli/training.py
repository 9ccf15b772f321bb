"""`tubemllm data`, `train` and `export`, which need PyTorch."""

from argparse import Namespace
from dataclasses import fields

from tubemllm.api import TubeMLLM
from tubemllm.datasets import tubemdata
from tubemllm.datasets.manifest import SPLITS, read_manifest, rows_from_folders
from tubemllm.errors import InputError
from tubemllm.models.families import export as export_graphs
from tubemllm.models.families import load_settings
from tubemllm.runs.train import train as run_training


def data(options: Namespace) -> int:
    given = {each.name: getattr(options, each.name, None) for each in fields(tubemdata.Recipe)}
    recipe = tubemdata.Recipe(**{name: v for name, v in given.items() if v is not None})
    if not options.source.is_dir():
        paths = filter(None, (options.source, options.masks))
        rows = [row for path in paths for row in read_manifest(path)]
    elif options.masks and options.modality:
        rows = rows_from_folders(options.source, options.masks, options.modality, recipe.seed)
    else:
        raise InputError("a folder of images needs a folder of masks and --modality")
    model = options.model and TubeMLLM.load(options.model)
    labeller = options.complete_with and TubeMLLM.load(options.complete_with).model
    summary = tubemdata.build(rows, options.out, recipe, model, labeller)
    for table in ("images", "samples"):
        print(f"{table:<22}", *(f"{split:>8}" for split in SPLITS))
        for name, counts in summary[table].items():
            print(f"  {name:<20}", *(f"{counts[split]:>8}" for split in SPLITS))
    return 0


def train(options: Namespace) -> int:
    settings = load_settings(options.config)
    run_training(settings, options.data, options.out, options.start_from, options.device)
    return 0


def export(options: Namespace) -> int:
    export_graphs(options.folder)
    return 0
