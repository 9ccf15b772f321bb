"""The review of a finished output folder: finding rows, and deciding on them or correcting them."""

import os
import sqlite3
import threading
import time
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

from tubemllm.api import TubeMLLM
from tubemllm.cohort.corrections import measure_correction, store_correction
from tubemllm.cohort.decisions import REVIEW, Decision, Decisions, Verdict
from tubemllm.cohort.folder import LISTING, FinishedFolder
from tubemllm.cohort.journal import JOURNAL, Journal
from tubemllm.cohort.listing import Brief, write_listing
from tubemllm.cohort.records import CohortSettings, Item
from tubemllm.cohort.run import say, write_tables
from tubemllm.domain import VESSELS
from tubemllm.errors import InputError
from tubemllm.io.atomic import replacing
from tubemllm.io.fingerprint import content_of

TABULATED = "/tabulated"  # the journal's note of how many decisions the tables hold
LEAST_PAUSE_SECONDS = 1
TABLE_TIME_SHARE = 0.2


class Review:
    """An output folder that is open for review. No run can write to it meanwhile."""

    def __init__(self, folder: Path) -> None:
        if not (folder / JOURNAL).is_file():
            raise InputError(f"{folder} is not an output folder of segment, refine or measure")
        self.folder, self._journal = folder, Journal(folder)
        try:
            self.decisions = Decisions(folder)
            if not (listing := self._journal.note(LISTING)):  # of format 1, or of a killed run
                write_listing(FinishedFolder(folder, self._journal))
                listing = self._journal.note(LISTING)
        except BaseException:
            self._journal.close()
            raise
        self.briefs = list(map(Brief._make, listing["briefs"]))
        self.settings = CohortSettings(**listing["last"])
        self._history = [CohortSettings(**settings) for settings in listing["history"]]
        self._tabulated = self._journal.note(TABULATED) or 0
        self.table_problem = ""
        self._lock, self._closing = threading.Lock(), threading.Event()
        self._writer = threading.Thread(target=self._keep_tables, daemon=True)

    def __enter__(self) -> Self:
        """Keep the tables up to date from now on."""
        self._writer.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        if self.is_behind:
            say("writing the tables")
        self._writer.join()
        self._write_tables()
        self.close()
        if self.table_problem:
            say(f"{self.table_problem} Your decisions are kept, and the next review writes them")

    def close(self) -> None:
        self._journal.close()

    @property
    def is_behind(self) -> bool:
        return self._tabulated != self.decisions.count

    def decision(self, brief: Brief) -> Decision:
        found = self.decisions.of(brief.name, brief.image)
        return found or Decision(name=brief.name, image=brief.image)

    def decide(self, brief: Brief, verdict: Verdict, reason: str = "") -> None:
        """Accept or exclude a row, or take that back. A correction stays."""
        if verdict == "excluded" and not reason.strip():
            raise InputError("give a reason for the exclusion")
        if verdict == "accepted" and "mask" not in brief.cells:
            raise InputError("this image has no result to accept")
        with self._lock:
            self.decisions.add(self._revised(brief, verdict=verdict, reason=reason.strip()))

    def correct(
        self, brief: Brief, model: TubeMLLM, model_hash: str, corrected: dict[str, Any]
    ) -> None:
        """Measure and keep a correction: options of `measure`, with masks as files' bytes.

        An empty one takes the row's correction back.
        """
        settings = self._history[brief.run]
        masks = {name: mask for name, mask in corrected.items() if isinstance(mask, bytes)}
        paths = {name: f"{REVIEW}/corrected/{name}/{brief.name}.png" for name in masks}
        options = {name: value for name, value in corrected.items() if name not in masks}
        with self._lock:
            decision = self._revised(brief, masks=paths, options=options)
            if not corrected:
                return self.decisions.add(decision)
            outcome = measure_correction(model, settings, self._item(brief), brief.cells, corrected)
            for name, content in masks.items():
                with replacing(self.folder / paths[name]) as partial:
                    partial.write_bytes(content)
            is_same = (version("tubemllm"), model_hash) == (settings.version, settings.model_hash)
            store_correction(self.folder, self.decisions, decision, outcome, brief.result * is_same)

    def corrected_masks(self) -> Iterator[tuple[Brief, Path]]:
        """Yield the rows whose mask of all vessels was corrected, unless they are excluded."""
        for brief in self.briefs:
            decision = self.decision(brief)
            is_of_vessels = brief.cells.get("structure", VESSELS.name) == VESSELS.name
            if decision.review == "corrected" and "mask" in decision.masks and is_of_vessels:
                yield brief, self.output(decision.masks["mask"])

    def input_of(self, brief: Brief) -> Path:
        """Find the file that a row was made from. One with other content is not that file."""
        if "mask" not in brief.cells:
            raise InputError("this image has no result to correct")
        for place in brief.places:
            path = Path(os.path.realpath(self.folder), place)
            if path.is_file() and content_of([path]) == brief.image.split()[0]:
                return path
        raise InputError(f"{brief.places[0]} has moved or changed: run the cohort again")

    def output(self, name: str) -> Path:
        """Return a file of the folder. A link that leads out of it is none."""
        path = (self.folder / name).resolve()
        if not (path.is_file() and path.is_relative_to(self.folder.resolve())):
            raise InputError(f"the output folder has no file {name}: run the cohort again")
        return path

    def _item(self, brief: Brief) -> Item:
        given = {name: self.output(path) for name, path in brief.given.items()}
        mask = given.pop("mask", None)
        asked: dict[str, Any] = brief.asked
        if not asked.keys() & {"spacing", "catheter"} and not self._history[brief.run].catheter:
            asked = asked | {"spacing": brief.spacing}  # format 1 has only the row to tell
        return Item(
            self.input_of(brief),
            brief.name,
            mask,
            modality=brief.cells["modality"],
            corrected=given,
            **asked,
        )

    def _revised(self, brief: Brief, **changes: Any) -> Decision:
        now = datetime.now(UTC).isoformat(timespec="seconds")
        return replace(
            self.decision(brief), image=brief.image, result=brief.result, time=now, **changes
        )

    def _keep_tables(self) -> None:
        pause = 0.0
        while not self._closing.wait(max(LEAST_PAUSE_SECONDS, pause)):
            began = time.monotonic()
            self._write_tables()
            pause = (time.monotonic() - began) / TABLE_TIME_SHARE

    def _write_tables(self) -> None:
        if not self.is_behind:
            return
        try:
            folder = FinishedFolder(self.folder, self._journal)
            locked = write_tables(folder, patience=0)
            self.table_problem = locked and f"{locked} is open in another program."
            if not locked:
                self._journal.put_note(TABULATED, folder.decisions.count)
                self._tabulated = folder.decisions.count
        except (OSError, sqlite3.Error) as error:
            self.table_problem = f"The tables cannot be written: {error}."
