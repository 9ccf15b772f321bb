"""Frozen word vectors from a pretrained encoder, so that unseen words land near seen ones."""

import json
import re
from pathlib import Path

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download

USABLE_PIECE = re.compile(r"\[UNK\]|(##)?([a-zα-ω]+|[^\w\s]|\d)")


def reduce_word_vectors(repository: str, width: int) -> tuple[str, np.ndarray]:
    """A tokenizer's JSON, and a vector for each of its pieces, from a BERT-like ONNX model."""
    tokenizer = json.loads(Path(hf_hub_download(repository, "tokenizer.json")).read_bytes())
    vocabulary = tokenizer["model"]["vocab"]
    pieces = [piece for piece in vocabulary if USABLE_PIECE.fullmatch(piece)]

    session = onnxruntime.InferenceSession(hf_hub_download(repository, "onnx/model.onnx"))
    ids = np.array([[vocabulary[t] for t in ("[CLS]", piece, "[SEP]")] for piece in pieces])
    vectors = np.concatenate([_embed(session, part) for part in np.array_split(ids, 100)])
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    vectors -= vectors.mean(0)
    variances, axes = np.linalg.eigh(np.cov(vectors.T))
    # Half whitened: the few largest axes would otherwise drown the rest.
    table = vectors @ axes[:, -width:] / variances[-width:] ** 0.25
    table /= np.sqrt((table**2).mean(1, keepdims=True))

    tokenizer["model"]["vocab"] = {piece: index for index, piece in enumerate(pieces)}
    # Digit by digit, so that the model can copy any number from a question.
    digits = {"type": "Digits", "individual_digits": True}
    splitters = [tokenizer["pre_tokenizer"], digits]
    tokenizer["pre_tokenizer"] = {"type": "Sequence", "pretokenizers": splitters}
    tokenizer |= {"added_tokens": [], "post_processor": None, "padding": None, "truncation": None}
    return json.dumps(tokenizer, separators=(",", ":")), table.astype(np.float16)


def _embed(session: onnxruntime.InferenceSession, ids: np.ndarray) -> np.ndarray:
    inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
    return session.run(None, inputs)[0].mean(1)
