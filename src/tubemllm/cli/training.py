"""`tubemllm data`, `train` and `export`, which need PyTorch."""

from argparse import Namespace
from dataclasses import fields
from pathlib import Path

from tubemllm.config import PACKAGED_MODEL
from tubemllm.data import tubemdata
from tubemllm.data.manifest import read_manifest, rows_from_folders
from tubemllm.errors import InputError
from tubemllm.inference.api import TubeMLLM
from tubemllm.language.prompts import SPLITS
from tubemllm.model.export import export as export_graphs
from tubemllm.training import run
from tubemllm.training.settings import Settings


def data(options: Namespace) -> int:
    given = {each.name: getattr(options, each.name, None) for each in fields(tubemdata.Recipe)}
    recipe = tubemdata.Recipe(**{name: v for name, v in given.items() if v is not None})
    if not options.source.is_dir():
        rows = read_manifest(options.source)
    elif options.masks and options.modality:
        rows = rows_from_folders(options.source, options.masks, options.modality, recipe.seed)
    else:
        raise InputError("a folder of images needs a folder of masks and --modality")
    model = options.model and TubeMLLM.load(_model_folder(options.model))
    summary = tubemdata.build(rows, options.out, recipe, model)
    for table in ("images", "samples"):
        print(f"{table:<22}", *(f"{split:>8}" for split in SPLITS))
        for name, counts in summary[table].items():
            print(f"  {name:<20}", *(f"{counts[split]:>8}" for split in SPLITS))
    return 0


def train(options: Namespace) -> int:
    start_from = options.start_from and _model_folder(options.start_from)
    run.train(Settings.load(options.config), options.data, options.out, start_from)
    return 0


def export(options: Namespace) -> int:
    export_graphs(options.folder)
    return 0


def _model_folder(name: str) -> Path:
    return PACKAGED_MODEL if name == "packaged" else Path(name)
