"""`tubemllm ask`."""

import json
import sys
from argparse import Namespace

from tubemllm.api import TubeMLLM
from tubemllm.domain.warnings import WARNINGS
from tubemllm.errors import InputError
from tubemllm.io.atomic import write_mask


def ask(options: Namespace) -> int:
    target = options.save_mask
    if target and target.exists():
        raise InputError(f"{target} exists already: choose another name for --save-mask")
    reply = TubeMLLM.load(options.model, device=options.device).ask(
        options.question,
        options.image,
        *options.masks,
        modality=options.modality,
        frame=options.frame,
        unaided=options.unaided,
        threshold=options.threshold,
    )
    shown = ("text", "value", "modality", "declined", "warnings")
    print(
        json.dumps({name: getattr(reply, name) for name in shown}) if options.json else reply.text
    )
    for code in reply.warnings:
        print(f"tubemllm: {WARNINGS[code]}", file=sys.stderr)
    if target:
        if reply.mask is None:
            raise InputError("this reply has no mask to save")
        write_mask(reply.mask, target)
    return 0
