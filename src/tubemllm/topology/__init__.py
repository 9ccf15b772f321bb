"""Overlap and topology of binary masks."""

from tubemllm.topology.betti import (
    COUNTERS,
    betti0_matching,
    count_components,
    count_loops,
    label_components,
)
from tubemllm.topology.metrics import METRICS, Reference, cldice, correct_paths, dice, score
from tubemllm.topology.reconnection import reconnect

__all__ = [
    "COUNTERS",
    "METRICS",
    "Reference",
    "betti0_matching",
    "cldice",
    "correct_paths",
    "count_components",
    "count_loops",
    "dice",
    "label_components",
    "reconnect",
    "score",
]
