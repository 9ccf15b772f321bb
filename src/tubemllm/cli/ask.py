"""`tubemllm ask` and `tubemllm chat`."""

import json
import sys
from argparse import Namespace

from tubemllm.api import TubeMLLM
from tubemllm.dialogue.chat import Chat, Reply
from tubemllm.domain.warnings import WARNINGS
from tubemllm.errors import InputError
from tubemllm.io.atomic import write_mask


def ask(options: Namespace) -> int:
    target = options.save_mask
    if target and target.exists():
        raise InputError(f"{target} exists already: choose another name for --save-mask")
    reply = _start(options).send(options.question)
    _show(reply, options.json)
    if target:
        if reply.mask is None:
            raise InputError("this reply has no mask to save")
        write_mask(reply.mask, target)
    return 0


def chat(options: Namespace) -> int:
    """Reply to each line of the input. One that cannot be used does not end the conversation."""
    conversation, status = _start(options), 0
    while True:
        try:
            if (line := input("> " if sys.stdin.isatty() else "")).strip():
                _show(conversation.send(line), options.json)
        except InputError as error:
            print(f"tubemllm: {error}", file=sys.stderr)
            status = 1
        except EOFError:
            return status


def _start(options: Namespace) -> Chat:
    return TubeMLLM.load(options.model, device=options.device).chat(
        options.image,
        *options.masks,
        modality=options.modality,
        frame=options.frame,
        spacing=options.spacing,
        unaided=options.unaided,
        threshold=options.threshold,
    )


def _show(reply: Reply, as_json: bool) -> None:
    names = ("text", "value", "values", "modality", "declined", "warnings")
    shown = json.dumps({name: getattr(reply, name) for name in names}) if as_json else reply.text
    print(shown, flush=True)
    for code in reply.warnings:
        print(f"tubemllm: {WARNINGS[code]}", file=sys.stderr)
