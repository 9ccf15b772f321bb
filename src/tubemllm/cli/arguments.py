"""The command line's grammar."""

import argparse
from contextlib import suppress
from pathlib import Path

from tubemllm.domain import MODALITIES

MODEL_HELP = "a folder, or a Hugging Face repository as OWNER/NAME[@REVISION] (default: packaged)"


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="tubemllm",
        description="Segment, refine, judge and ask about vessels in fundus photographs and "
        "X-ray angiograms. For research only.",
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, module: str, summary: str) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=summary, description=summary)
        added.set_defaults(module=module)
        return added

    segment = command("segment", "cohorts", "write a mask and an overlay for each image")
    _add_inputs(segment)
    _add_mask_options(segment, 'what to segment, such as "only the arteries" (default: vessels)')

    refine = command("refine", "cohorts", "mend another tool's vessel masks")
    refine.add_argument("images", type=Path, metavar="IMAGE", help="a file, a folder or a list")
    refine.add_argument("masks", nargs="?", type=Path, metavar="MASK", help="a file or a folder")
    _add_mask_options(refine, "an instruction in your own words")
    _add_threshold(refine)

    measure = command("measure", "cohorts", "measure each image's vessel tree")
    _add_inputs(measure)
    measure.add_argument("--mask", type=Path, help="measure this file or folder of masks as it is")
    for name in ("arteries", "veins", "disc"):
        measure.add_argument(
            f"--{name}", type=Path, metavar="MASK", help="a corrected mask, or a folder of some"
        )
    measure.add_argument("--fovea", type=_point, metavar="X,Y", help="in place of the model's")
    measure.add_argument("--spacing", help="a pixel's size, such as 6um or 0.2mm")
    measure.add_argument(
        "--between",
        nargs="+",
        type=_point,
        metavar="X,Y",
        help="profile the artery that passes these two or more pixels",
    )
    measure.add_argument(
        "--catheter",
        nargs=3,
        metavar=("FRENCH", "X,Y", "X,Y"),
        help="find the spacing from the catheter's size, such as 6F, and two pixels along it",
    )
    _add_threshold(measure)
    _add_cohort_options(measure)

    ask = command("ask", "ask", "answer a question about an image and up to two masks")
    ask.add_argument("question", metavar="QUESTION")
    ask.add_argument("--save-mask", type=Path, metavar="PNG", help="keep the mask that it draws")
    chat = command("chat", "ask", "talk about an image and up to two masks, a prompt a line")
    for talk in (ask, chat):
        talk.add_argument("image", type=Path, metavar="IMAGE")
        talk.add_argument("masks", nargs="*", type=Path, metavar="MASK", help="A, then B")
        talk.add_argument("--json", action="store_true", help="print each reply as JSON")
        talk.add_argument("--unaided", action="store_true", help="answer by looking alone")
        talk.add_argument("--spacing", help="a pixel's size, such as 6um or 0.2mm")
        talk.add_argument("--frame", type=_count, help="of a cine, from 1 (default: best filled)")
        _add_threshold(talk)
        _add_model_options(talk)

    serve = command("serve", "serve", "open a local page to see, ask about and mend masks")
    serve.add_argument(
        "--port", type=_count, default=8750, help="0 takes a free one (default: 8750)"
    )
    serve.add_argument(
        "--no-browser", dest="browser", action="store_false", help="only print the address"
    )
    serve.add_argument("--model", help=MODEL_HELP)
    _add_device(serve)

    score = command("score", "score", "compare masks with reference masks")
    score.add_argument("prediction", type=Path, metavar="PREDICTION", help="a file or a folder")
    score.add_argument("reference", type=Path, metavar="REFERENCE", help="a file or a folder")
    score.add_argument("--json", action="store_true", help="print JSON instead of a table")
    _add_threshold(score)

    finetune = command("finetune", "finetune", "tune the model to your own images and masks")
    finetune.add_argument("images", type=Path, metavar="IMAGES", help="a folder")
    finetune.add_argument("masks", type=Path, metavar="MASKS", help="a folder, paired by name")
    finetune.add_argument("-o", "--out", type=Path, required=True, help="the new model's folder")
    finetune.add_argument("--minutes", type=_duration, default=5.0, help="default: 5")
    _add_threshold(finetune)
    _add_model_options(finetune)

    data = command("data", "training", "build TubeMData from labelled images")
    data.add_argument("source", type=Path, metavar="MANIFEST_OR_IMAGES")
    data.add_argument(
        "masks", nargs="?", type=Path, metavar="MASKS", help="with IMAGES; or a second manifest"
    )
    data.add_argument("-o", "--out", type=Path, required=True)
    data.add_argument("--modality", choices=MODALITIES, help="of IMAGES")
    data.add_argument("--samples", type=_count, help="how many to write (default: 300000)")
    data.add_argument("--model", help='a folder or "packaged": an earlier stage, to compare with')
    data.add_argument("--complete-with", metavar="MODEL", help="to add the labels that are lacking")
    data.add_argument("--seed", type=_count)
    data.add_argument("--network-steps", type=_count, help="for the imperfect masks' networks")
    data.add_argument("--drawn-trees", type=_count, help="synthetic angiograms to add")

    train = command("train", "training", "train a model; the same command again resumes")
    train.add_argument("config", type=Path, metavar="CONFIG", help="a TOML file")
    train.add_argument("data", type=Path, metavar="DATA", help="a manifest, or a TubeMData folder")
    train.add_argument("-o", "--out", type=Path, required=True, help="the run's folder")
    train.add_argument("--start-from", metavar="MODEL", help='a model folder, or "packaged"')
    _add_device(train)

    export = command("export", "training", "write a model folder's ONNX graphs from its weights")
    export.add_argument("folder", type=Path, metavar="MODEL")

    evaluate = command("evaluate", "evaluate", "score a model on every task")
    evaluate.add_argument("manifest", type=Path, metavar="MANIFEST")
    evaluate.add_argument("--split", choices=("val", "test"), default="val")
    evaluate.add_argument("--tasks", nargs="+", metavar="TASK", help="default: all")
    evaluate.add_argument("--prompts", type=Path, metavar="JSONL", help="for the task wordings")
    evaluate.add_argument(
        "--save-retest", type=Path, metavar="JSON", help="keep every column's repeatability"
    )
    evaluate.add_argument("--cine", type=Path, metavar="FILE", help="for the task cine")
    evaluate.add_argument("--constant-transformer", action="store_true", help="an ablation")
    evaluate.add_argument("--model", help=MODEL_HELP)

    benchmark = command("benchmark", "benchmark", "train the baselines, and compare all methods")
    benchmark.add_argument("manifest", type=Path, metavar="MANIFEST")
    benchmark.add_argument("-o", "--out", type=Path, required=True, help="finished rows are kept")
    benchmark.add_argument(
        "--predictions",
        type=_named_folder,
        action="append",
        default=[],
        metavar="NAME=FOLDER",
        help="score these masks as a row; a name may have several folders",
    )
    benchmark.add_argument("--rows", nargs="*", metavar="ROW", help="run only these (default: all)")
    benchmark.add_argument("--jobs", type=_count, help="rows at a time (default: cores, up to 4)")
    benchmark.add_argument("--model", help=MODEL_HELP)
    sizes = benchmark.add_mutually_exclusive_group()
    for size, summary in (("quick", "a few steps on a few images"), ("published", "full sizes")):
        sizes.add_argument(f"--{size}", dest="size", action="store_const", const=size, help=summary)
    benchmark.set_defaults(size="budget")
    _add_device(benchmark)

    speed = command("speed", "benchmark", "time every feature through each interface")
    speed.add_argument(
        "folders", nargs="+", type=Path, metavar="FOLDER", help="of photographs of one size"
    )
    speed.add_argument("--cine", type=Path, metavar="FILE")
    speed.add_argument("--count", type=_count, default=60, help="images in a cohort (default: 60)")
    return parser


def _add_inputs(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "inputs", nargs="*", type=Path, metavar="FILE_OR_FOLDER", help="or a list (CSV or Excel)"
    )
    parser.add_argument("--sample", action="store_true", help="add the sample photograph")


def _add_mask_options(parser: argparse.ArgumentParser, prompt_help: str) -> None:
    parser.add_argument("--prompt", metavar="TEXT", help=prompt_help)
    parser.add_argument(
        "--no-reconnect", dest="reconnect", action="store_false", help="keep the model's raw mask"
    )
    _add_cohort_options(parser)


def _add_cohort_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--out", type=Path, required=True, help="the same folder resumes")
    parser.add_argument(
        "--overwrite", action="store_true", help="replace the results of another command or prompt"
    )
    parser.add_argument(
        "--frame", type=_frame, default="best", help='of a cine: from 1, "all" or "best" (default)'
    )
    parser.add_argument(
        "--keep-ungradable", action="store_true", help="keep what is drawn in an ungradable picture"
    )
    place = parser.add_mutually_exclusive_group()
    place.add_argument("--workers", type=_count, help="processes (default: one for each core)")
    place.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")
    _add_model_options(parser)


def _add_model_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--modality", choices=MODALITIES, help="default: detected")
    parser.add_argument("--model", help=MODEL_HELP)
    _add_device(parser)


def _add_threshold(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--threshold",
        type=_share,
        help="where to cut a mask that is a probability map (default: 0.5)",
    )


def _add_device(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu", help="default: cpu")


def _named_folder(text: str) -> tuple[str, Path]:
    name, _, folder = text.partition("=")
    if not (name.strip() and folder):
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form NAME=FOLDER")
    return name.strip(), Path(folder).expanduser()


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 0 up")
    return int(text)


def _frame(text: str) -> str:
    if text.lower() in ("all", "best"):
        return text.lower()
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f'{text!r} is not "all", "best" or a number from 1')
    return str(int(text))


def _point(text: str) -> tuple[float, float]:
    try:
        x, y = map(float, text.split(","))
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a point such as 120,85") from None
    return x, y


def _share(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) <= 1:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a number between 0 and 1, such as 0.5")


def _duration(text: str) -> float:
    if not text.replace(".", "", 1).isdecimal() or not float(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number above 0")
    return float(text)
