"""BAGEL's tokenizer. Our tokens, such as `<do:count>`, are spelled out in its ordinary pieces.

So they need no rows of their own in its embedding, and every tensor keeps its shape.
"""

import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from tubemllm.errors import InputError
from tubemllm.models.bagel.config import BagelConfig
from tubemllm.models.nano.tokenizer import open_pieces

PIECES = "tokenizer.json"
_ROLES = ("<|im_start|>", "<|im_end|>", "<|vision_start|>", "<|vision_end|>")
_TOKEN = re.compile(r"<[^<>]+>|[^\s<]*[^\s<.,:;]|\S")


class BagelTokenizer:
    def __init__(
        self, folder: Path, longest_reply: int, knows_replies: bool, speaks_actions: bool
    ) -> None:
        self.speaks_actions = speaks_actions
        self.longest_reply, self.draws_any_prompt = longest_reply, not knows_replies
        try:
            stored = json.loads((folder / PIECES).read_bytes())
            special = {token["content"]: token["id"] for token in stored["added_tokens"]}
            self.start, self.end, *self.markers = (special[role] for role in _ROLES)
            # Without them, nothing that a user types can end a turn or start a picture.
            self._pieces = open_pieces(json.dumps(stored | {"added_tokens": []}))
        except KeyError as error:
            raise InputError(f"{folder / PIECES} lacks {error}") from error
        except Exception as error:  # the tokenizers library raises plain Exceptions
            raise InputError(f"cannot load {folder / PIECES}: {error}") from error
        self._size = max(special.values()) + 1

    @classmethod
    def load(cls, folder: Path, config: BagelConfig) -> "BagelTokenizer":
        tokenizer = cls(folder, config.longest_reply, config.knows_replies, config.speaks_actions)
        if len(tokenizer) > config.vocabulary:
            raise InputError(
                f"{folder / PIECES} has {len(tokenizer)} tokens, and the model {config.vocabulary}"
            )
        return tokenizer

    def __len__(self) -> int:
        return self._size

    def can_read(self, prompt: str) -> bool:
        return True

    def prompt(self, text: str) -> list[int]:
        return [self.start, *self._encode(text), self.end]

    def opening(self, situation: Sequence[str], prompt: str) -> list[int]:
        return [*([] if self.draws_any_prompt else self.reply(situation)), *self.prompt(prompt)]

    def reply(self, tokens: Iterable[str]) -> list[int]:
        """Encode a reply token by token, so that its ids begin with those of its beginning."""
        ids, previous = [self.start], ""
        for token in tokens:
            is_attached = token in ".,:;" or (token.isdecimal() and previous.isdecimal())
            is_spaced = previous and not is_attached
            ids += self._encode(f" {token}" if is_spaced else token)
            previous = token
        return [*ids, self.end]

    def tokens(self, ids: Sequence[int]) -> list[str]:
        return _TOKEN.findall(self._pieces.decode(list(ids)))

    def _encode(self, text: str) -> list[int]:
        return self._pieces.encode(text, add_special_tokens=False).ids
