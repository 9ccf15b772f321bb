"""Text to numbers: ids for the reply vocabulary, and word pieces for prompts."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import tokenizers

from tubemllm.dialogue.actions import Help
from tubemllm.dialogue.replies import END, START
from tubemllm.errors import InputError

WORD_PIECES = "word_pieces.json"
REPLY_TOKENS = "reply_tokens.json"
MOST_PIECES = 512  # that the prompt encoder has positions for


def open_pieces(stored: str) -> Any:
    """Open a Hugging Face tokenizer from its JSON.

    Release 1 of `tokenizers` has to compile it. Release 0.23, which `transformers` needs, cannot.
    """
    pieces = tokenizers.Tokenizer.from_str(stored)
    return pieces if tokenizers.__version__.startswith("0.") else pieces.compile()


class Tokenizer:
    longest_reply = 48
    draws_any_prompt = False

    def __init__(self, pieces: str, reply_tokens: Sequence[str], reply_slots: int) -> None:
        """`pieces` is a Hugging Face tokenizer's JSON."""
        self._stored_pieces = pieces
        self._pieces = open_pieces(pieces)
        self._slots = reply_slots
        self.reply_tokens: list[str] = []
        self.ids: dict[str, int] = {}
        self.extend(reply_tokens)

    @classmethod
    def load(cls, folder: Path, reply_slots: int) -> "Tokenizer":
        try:
            tokens = json.loads((folder / REPLY_TOKENS).read_bytes())
            return cls((folder / WORD_PIECES).read_text("utf-8"), tokens, reply_slots)
        except Exception as error:  # the tokenizers library raises plain Exceptions
            raise InputError(f"cannot load the tokenizer in {folder}: {error}") from error

    def save(self, folder: Path) -> None:
        (folder / WORD_PIECES).write_text(self._stored_pieces, "utf-8")
        (folder / REPLY_TOKENS).write_text(json.dumps(self.reply_tokens) + "\n", "utf-8")

    def extend(self, tokens: Iterable[str]) -> None:
        """Give new reply tokens the free slots. Old ones keep their ids."""
        self.reply_tokens = list(dict.fromkeys([*self.reply_tokens, *tokens]))
        if len(self.reply_tokens) > self._slots:
            raise InputError(f"the model has room for {self._slots} reply tokens, no more")
        self.ids = {token: index for index, token in enumerate(self.reply_tokens)}

    def __len__(self) -> int:
        return len(self.reply_tokens)

    @property
    def piece_count(self) -> int:
        return len(json.loads(self._stored_pieces)["model"]["vocab"])

    @property
    def speaks_actions(self) -> bool:
        return Help().tokens()[0] in self.ids

    def can_read(self, prompt: str) -> bool:
        """Say whether a prompt is short enough and in a script with word pieces. β is as in β0."""
        if self.speaks_actions and len(self.pieces(prompt)) > MOST_PIECES:
            return False
        letters = [letter.isascii() or letter == "β" for letter in prompt if letter.isalpha()]
        return 2 * sum(letters) > len(letters)

    def pieces(self, text: str) -> list[int]:
        """Encode a user's text for the prompt encoder."""
        return self._pieces.encode(text).ids

    def words(self) -> list[str]:
        """Return the pieces that are whole words of some length."""
        pieces = json.loads(self._stored_pieces)["model"]["vocab"]
        return [piece for piece in pieces if piece.isalpha() and len(piece) > 3]

    def prompt(self, text: str) -> list[int]:
        """Encode a user's text for a word table, whose ids follow those of the reply tokens."""
        return [self.ids[START], *(self._slots + each for each in self.pieces(text)), self.ids[END]]

    def opening(self, situation: Sequence[str], prompt: str) -> list[int]:
        if not all(token in self.ids for token in situation):
            raise InputError("this model was trained on masks only, so it cannot read prompts")
        return [*self.reply(situation), *self.prompt(prompt)]

    def reply(self, tokens: Iterable[str]) -> list[int]:
        return [self.ids[token] for token in (START, *tokens, END)]

    def tokens(self, ids: Sequence[int]) -> list[str]:
        return [self.reply_tokens[index] for index in ids]
