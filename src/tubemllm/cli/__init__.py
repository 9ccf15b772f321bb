"""The `tubemllm` command."""

import importlib
import sys
from collections.abc import Sequence

from tubemllm.cli.arguments import make_parser
from tubemllm.errors import InputError

EXTRAS = {
    "train": ("torch", "safetensors", "onnx", "onnxscript", "huggingface_hub"),
    "benchmark": ("monai", "matplotlib"),
    "bagel": ("transformers", "diffusers", "peft", "psutil"),
    "cluster": ("distributed",),
    "web": ("fastapi", "uvicorn"),
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Returns 0 if all went well, 1 if some inputs failed, and 2 if the command could not run."""
    options = make_parser().parse_args(arguments)
    try:
        # Each command imports what it needs, so that `--help` is quick.
        module = importlib.import_module(f"tubemllm.cli.{options.module}")
        return getattr(module, options.command)(options)
    except (InputError, OSError) as error:
        message = str(error)
    except ModuleNotFoundError as error:
        extra = next((name for name, needs in EXTRAS.items() if error.name in needs), None)
        if not extra:
            raise
        message = f"this needs the {extra} extra: pip install '.[{extra}]' in a clone"
    except KeyboardInterrupt:
        return 130
    print(f"tubemllm: {message}", file=sys.stderr)
    return 2
