"""Exact measurements of a given mask against the model's own, as tokens that it can read."""

from collections.abc import Sequence

import numpy as np

from tubemllm.topology import Reference, betti0_matching, count_loops

_COUNTS = np.array([0, 1, 2, 3, 4, 6, 8, 10, 12, 15, 18, 22, 27, 35, 50, 80])
_SIGNED_COUNTS = np.unique([*-_COUNTS, *_COUNTS])
_SHARES = np.arange(0, 101, 4)
_LEADS = np.array([0, 1, 2, 4, 6, 8, 11, 14, 18, 24, 32, 45])
_SIGNED_LEADS = np.unique([*-_LEADS, *_LEADS])
# The levels that each measurement is rounded to: for one mask, and for A's lead over B.
_LEVELS = {
    "paths kept": (_SHARES, _SIGNED_LEADS),
    "paths confirmed": (_SHARES, _SIGNED_LEADS),
    "cldice": (_SHARES, _SIGNED_LEADS),
    "unmatched": (_COUNTS, _SIGNED_COUNTS),
    "extra loops": (_SIGNED_COUNTS, _SIGNED_COUNTS),
}


def compare(given: Reference, own: Reference) -> dict[str, float]:
    return {
        "paths kept": own.correct_paths(given),
        "paths confirmed": given.correct_paths(own),
        "cldice": own.cldice(given),
        "unmatched": betti0_matching(given.mask, own.mask),
        "extra loops": count_loops(given.mask) - count_loops(own.mask),
    }


def evidence_tokens(comparisons: Sequence[dict[str, float]]) -> list[str]:
    """For one mask its measurements, and for two their differences."""
    tokens = []
    for name, levels in _LEVELS.items():
        is_pair = len(comparisons) == 2
        value = comparisons[0][name] - (comparisons[1][name] if is_pair else 0)
        # Rounding the size alone makes a swap of the two masks change only the sign.
        sizes = levels[is_pair][levels[is_pair] >= 0]
        level = int(np.sign(value) * sizes[np.abs(sizes - abs(value)).argmin()])
        tokens.append(_token(name, is_pair, level))
    return tokens


def evidence_scales() -> list[list[str]]:
    """Every measurement's tokens, from its lowest level to its highest."""
    return [
        [_token(name, is_pair, level) for level in levels[is_pair]]
        for name, levels in _LEVELS.items()
        for is_pair in (False, True)
    ]


def _token(name: str, is_pair: bool, level: int) -> str:
    return f"<{name}{' lead' if is_pair else ''}:{level}>"
