"""The names that the docs show are documented in full, and every example runs."""

import doctest
import importlib
import inspect
import pkgutil
from pathlib import Path

import pytest

import tubemllm

SOURCE = Path(tubemllm.__file__).parent
CALLS = [
    *(f"TubeMLLM.{name}" for name in ("load", "__call__", "segment", "refine", "ask", "measure")),
    *(f"topology.{name}" for name in ("score", "count_components", "count_loops", "reconnect")),
    "biomarkers.measure_fundus",
    "biomarkers.measure_xray",
    "imaging.picture.open_picture",
]


def modules_with_examples():
    for path in sorted(SOURCE.rglob("*.py")):
        if ">>> " in (text := path.read_text("utf-8")):
            name = ".".join(path.relative_to(SOURCE.parent).with_suffix("").parts)
            marks = [pytest.mark.slow] * ("TubeMLLM.load(" in text)
            yield pytest.param(name.removesuffix(".__init__"), marks=marks)


@pytest.mark.parametrize("name", CALLS)
def test_a_documented_call_has_parameters_results_and_an_example(name):
    call = pkgutil.resolve_name(f"tubemllm.{name}")
    parameters, _, rest = inspect.getdoc(call).partition("\nReturns\n")
    assert "\nExamples\n" in rest
    listed = parameters.partition("\nParameters\n")[2]
    assert not [p for p in inspect.signature(call).parameters if p != "self" and p not in listed]


@pytest.mark.parametrize("name", list(modules_with_examples()))
def test_the_examples_run(name):
    failed, tried = doctest.testmod(importlib.import_module(name))
    assert tried and not failed
