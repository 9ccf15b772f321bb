"""The `tubemllm` command."""

import importlib
import sys
from argparse import Namespace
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
# Below this, libraries crash or hang as they load, before any error can be caught.
LEAST_ADDRESS_SPACE_KB = 1_000_000


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. Return 0 if all went well, 1 if some inputs failed, 2 if it could not run."""
    options = make_parser().parse_args(arguments)
    try:
        if "model" in options and 0 < address_space_limit() < LEAST_ADDRESS_SPACE_KB:
            raise InputError(f"too little memory: raise `ulimit -v` over {LEAST_ADDRESS_SPACE_KB}")
        _resolve_model(options)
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
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and "can't start new thread" not in str(error):
            raise
        message = f"out of memory or threads ({error!r}): raise the limits, or use fewer workers"
    except KeyboardInterrupt:
        return 130
    print(f"tubemllm: {message}", file=sys.stderr)
    return 2


def address_space_limit() -> int:
    """Return what `ulimit -v` allows, in kB, or 0 if there is no limit."""
    if sys.platform == "win32":
        return 0
    import resource

    limit = resource.getrlimit(resource.RLIMIT_AS)[0]
    return 0 if limit == resource.RLIM_INFINITY else limit // 1024


def _resolve_model(options: Namespace) -> None:
    """Replace a repository's name by its folder, so that the whole run has one commit of it."""
    for option in ("model", "start_from"):
        if given := getattr(options, option, None):
            from tubemllm.models.locate import locate, pinned_name

            if name := pinned_name(folder := locate(given)):
                print(f"tubemllm: the model is {name}", file=sys.stderr)
                setattr(options, option, str(folder))
