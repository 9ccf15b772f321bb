"""The `tubemllm` command."""

import importlib
import sys
from collections.abc import Sequence

from tubemllm.cli.arguments import make_parser
from tubemllm.errors import InputError

TRAINING_PACKAGES = {"torch", "safetensors", "onnx", "onnxscript", "huggingface_hub"}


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
        if error.name not in TRAINING_PACKAGES:
            raise
        message = f"`{options.command}` needs the train extra: pip install '.[train]' in a clone"
    except KeyboardInterrupt:
        return 130
    print(f"tubemllm: {message}", file=sys.stderr)
    return 2
