import json
import shutil
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from tubemllm import InputError, topology
from tubemllm.cli import main
from tubemllm.datasets.candidates import is_better, quality
from tubemllm.datasets.crops import Window
from tubemllm.datasets.manifest import read_manifest, require_separate_splits, rows_from_folders
from tubemllm.datasets.tubemdata import Recipe, TubeMData, build
from tubemllm.dialogue import actions as do

PAPER_TASKS = {
    *("generation", "refinement", "structure_judgement", "structure_counting"),
    *("quality_judgement", "better_mask"),
}


@pytest.fixture(scope="module")
def sources(tubemdata):
    return {source.name: source for source in tubemdata.sources("train")}


@pytest.fixture(scope="module")
def samples(tubemdata):
    return tubemdata.samples("train")


def test_the_summary_counts_every_task(tubemdata, samples):
    written = Counter(sample.task for sample in samples)
    assert set(written) >= PAPER_TASKS
    assert written == {task: n["train"] for task, n in tubemdata.summary["samples"].items()}


def test_counts_and_checks_agree_with_the_masks(samples, sources):
    counted = [sample for sample in samples if sample.task.startswith("structure_")]
    assert len(counted) > 150
    for sample in counted[::3]:
        (action,) = do.parse(sample.reply)
        name = sample.masks[action.subject == "B"] if sample.masks else action.subject
        truth = topology.COUNTERS[action.quantity](sources[sample.source].mask(name))
        if isinstance(action, do.Check):
            truth = action.bounds[0] <= truth <= action.bounds[1]
        assert sample.answer == truth


def test_a_folder_of_format_1_opens_with_its_replies_as_actions(tubemdata, tmp_path):
    (tmp_path / "summary.json").write_text(json.dumps(tubemdata.summary | {"format_version": 1}))
    common = {"task": "t", "split": "train", "source": "s", "modality": "xray", "prompt": "p"}
    common |= {"masks": ["breaks"], "aided": True, "window": None, "evidence": []}
    records = [
        {"intent": "count.loops", "reply": ["It", "has", "<loops:A>"], "answer": 3},
        {"intent": "judge.poor", "reply": ["poor", "topology", "<=true>"], "answer": True},
        {"intent": "decline.measure", "reply": ["<declined>", "I", "cannot"], "answer": None},
    ]
    (tmp_path / "samples.jsonl").write_text("\n".join(json.dumps(common | r) for r in records))
    count, verdict, refusal = TubeMData(tmp_path).samples("train")
    assert (do.parse(count.reply), count.answer) == ([do.Count(quantity="loops", subject="A")], 3)
    assert (do.parse(verdict.reply), verdict.grades) == ([do.Judge(verdict="poor")], [{"good": 0}])
    assert do.parse(refusal.reply) == [do.Decline(reason="unmeasured")]


def test_verdicts_follow_the_rules(samples, sources):
    def scores(sample):
        source = sources[sample.source]
        return [topology.score(source.mask(name), source.label("vessels")) for name in sample.masks]

    def answered(action):
        return [s for s in samples if s.reply == action.tokens() and s.answer is not None][:20]

    for sample in answered(do.Judge(verdict="good")):
        assert quality(*scores(sample)) == ("good" if sample.answer else "poor")
    for sample in answered(do.Choose(verdict="better")):
        assert is_better(*scores(sample)[:: 1 if sample.answer == "A" else -1])


@pytest.mark.parametrize("task", ["structure_judgement", "quality_judgement", "better_mask"])
def test_classes_are_balanced(samples, task):
    counts = Counter(s.answer for s in samples if s.task == task and s.answer is not None)
    assert len(counts) == 2
    assert min(counts.values()) / counts.total() > 0.42


def test_nothing_of_val_or_test_reaches_training(manifest, tubemdata, tmp_path):
    """With other pictures and labels in val and test, the train split is the very same."""
    rows = read_manifest(manifest)
    held_out = [row for row in rows if row.split != "train"]
    swapped = [
        replace(a, image=b.image, labels=b.labels)
        for a, b in zip(held_out, held_out[::-1], strict=True)
    ]
    train = [row for row in rows if row.split == "train"]

    build([*train, *swapped], tmp_path, Recipe(**tubemdata.summary["recipe"]))

    rebuilt = TubeMData(tmp_path)
    assert rebuilt.samples("train") == tubemdata.samples("train")
    assert rebuilt.samples("test") != tubemdata.samples("test")
    for ours, theirs in zip(rebuilt.sources("train"), tubemdata.sources("train"), strict=True):
        assert ours.split == "train"
        np.testing.assert_equal(vars(ours), vars(theirs))


def test_the_research_manifest_keeps_test_sets_and_patients_apart(shared):
    rows = read_manifest(shared / "data" / "manifest.csv")
    require_separate_splits(rows)
    trained = {row.dataset for row in rows if row.split == "train"}
    assert trained == {"drive", "hrf", "fives", "aria", "ords", "drishti", "icanj"}


def test_a_patient_or_picture_in_two_splits_is_refused(manifest):
    first, *_, last = read_manifest(manifest)
    with pytest.raises(InputError, match="same patient"):
        require_separate_splits([first, replace(last, group=first.group)])
    with pytest.raises(InputError, match="same picture"):
        require_separate_splits([first, replace(last, image=first.image)])


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace(",", ";"),
        lambda text: text.replace(",", "\t").replace("/", "\\"),
        lambda text: "My study\n\n" + text.replace(",", ", ") + ",,,\n",
        lambda text: text.replace("xray", "X-ray").replace("split", "Split"),
    ],
)
def test_a_manifest_reads_the_same_however_it_was_saved(manifest, resave):
    copy = manifest.with_name("resaved.csv")
    copy.write_bytes(resave(manifest.read_text()).encode())
    assert read_manifest(copy) == read_manifest(manifest)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("train,p1", "trian,p1", "line 3: 'trian' is not one of"),
        ("masks/2.png", "masks/22.png", "line 4: there is no file"),
        ("modality", "kind", "no header"),
    ],
)
def test_a_faulty_manifest_names_the_cause(manifest, old, new, message):
    copy = manifest.with_name("faulty.csv")
    copy.write_text(manifest.read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        read_manifest(copy)


def test_folders_are_paired_and_split(manifest):
    rows = rows_from_folders(manifest.parent / "images", manifest.parent / "masks", "xray", 0)
    assert Counter(row.split for row in rows) == {"train": 8, "val": 1, "test": 1}
    assert all(row.image.name == row.labels["vessels"].name for row in rows)


def test_the_command_builds_from_folders_and_compares_with_a_model(manifest, tmp_path, capsys):
    folders = [str(manifest.parent / name) for name in ("images", "masks")]
    sizes = ["--samples", "500", "--network-steps", "20", "--drawn-trees", "1"]
    options = ["--modality", "xray", "--model", "packaged", "-o", str(tmp_path)]
    assert main(["data", *folders, *options, *sizes]) == 0
    assert "quality_judgement" in capsys.readouterr().out
    sources = TubeMData(tmp_path).sources("train")
    assert len(sources) == 9
    assert all("network:tubemllm" in source.candidates for source in sources)


def test_a_folder_with_other_files_is_left_alone(manifest, tmp_path):
    shutil.copytree(manifest.parent / "images", tmp_path / "sources")
    assert main(["data", str(manifest), "-o", str(tmp_path)]) == 2
    assert len(list((tmp_path / "sources").iterdir())) == 10


def test_a_turned_crop_keeps_its_centreline_in_one_piece_and_on_the_vessel(sources):
    source = next(s for s in sources.values() if topology.count_components(s.label("vessels")) == 1)
    for seed in range(10):
        window = Window(source, "vessels", 1600, 300, np.random.default_rng(seed))
        line = window.trace(source.centrelines["vessels"])
        assert topology.count_components(line) == 1
        assert window.cut(source.coverage["vessels"])[line].mean() > 200
