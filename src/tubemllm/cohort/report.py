"""A cohort's report: one page that needs nothing but the overlays beside it."""

import heapq
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from html import escape
from os import fsencode
from pathlib import Path
from statistics import median
from string import Template
from urllib.parse import quote

from tubemllm.cohort.folder import REPORT, OutputFolder
from tubemllm.cohort.tables import RESULTS

CHARTED = (
    *("quality", "components", "loops", "bridges", "density", "fractal_dimension", "calibre_px"),
    *("tortuosity", "crae_px", "crve_px", "avr", "max_stenosis_percent"),
)
MOST_SHOWN = {"ok": 48, "ungradable": 24, "failed": 100}
BINS = 24


def write_report(folder: OutputFolder) -> None:
    """Write the counts, the distributions and the most doubtful overlays of a folder's rows."""
    counts = Counter(dict.fromkeys(MOST_SHOWN, 0))
    warned = Counter[str]()
    values: dict[str, array] = defaultdict(lambda: array("d"))
    shown: dict[str, list[tuple[float, int, dict]]] = defaultdict(list)
    for place, (_, row) in enumerate(folder.rows()):
        counts[status := row["status"]] += 1
        warned.update(row.get("warnings", "").split())
        for column in CHARTED if status == "ok" else ():
            if row.get(column) is not None:
                values[column].append(row[column])
        heapq.heappush(shown[status], (-(row.get("quality") or 0), -place, row))
        if len(shown[status]) > MOST_SHOWN.get(status, 0):
            heapq.heappop(shown[status])
    worst = {status: [row for *_, row in sorted(shown[status])[::-1]] for status in MOST_SHOWN}

    def section(title: str, status: str, kind: str, parts: Iterable[str]) -> str:
        share = f"{len(worst[status])} of {counts[status]:,}"
        content = (
            f'<h2>{title} <small>{share}</small></h2><div class="{kind}">{"".join(parts)}</div>'
        )
        return content if worst[status] else ""

    settings = {name: v for name, v in vars(folder.settings).items() if v is not None}
    page = Template((Path(__file__).parent / "report.html").read_text("utf-8")).substitute(
        command=folder.settings.command,
        results=RESULTS,
        counts="".join(f'<p class="{s}"><b>{n:,}</b> {s}</p>' for s, n in counts.items()),
        warnings="".join(_pair(code, f"{n:,} rows") for code, n in warned.most_common()) or "None",
        charts="".join(_histogram(name, values[name]) for name in CHARTED if name in values),
        doubtful=section("Most doubtful first", "ok", "cards", map(_card, worst["ok"])),
        ungradable=section("Ungradable", "ungradable", "cards", map(_card, worst["ungradable"])),
        failed=section(
            "Failed", "failed", "pairs", (_pair(_title(r), r["reason"]) for r in worst["failed"])
        ),
        settings="".join(_pair(name, value) for name, value in settings.items()),
    )
    with folder.files.writing(REPORT) as partial:
        partial.write_text(page, "utf-8", "backslashreplace")


def _title(row: dict) -> str:
    return row["input"] + (f", frame {row['frame']}" if row.get("frame") else "")


def _pair(name: str, value: object) -> str:
    return f"<b>{escape(name)}</b><span>{escape(str(value))}</span>"


def _card(row: dict) -> str:
    link, title = quote(fsencode(row["overlay"])), escape(_title(row))
    has_score = row["status"] == "ok" and row.get("quality") is not None
    note = f"quality {row['quality']:.2f}" if has_score else escape(row["reason"])
    note += escape(f" ({row['warnings']})") if row.get("warnings") else ""
    picture = f'<a href="{link}"><img src="{link}" loading="lazy" alt="Overlay of {title}"></a>'
    return f"<figure>{picture}<figcaption><b>{note}</b><br>{title}</figcaption></figure>"


def _histogram(name: str, values: Sequence[float]) -> str:
    low, high = min(values), max(values)
    counts = Counter(min(BINS - 1, int(BINS * (v - low) / (high - low or 1))) for v in values)
    tallest = max(counts.values())
    bars = "".join(
        f'<i style="height:{100 * counts[place] / tallest:.1f}%" title="{counts[place]}"></i>'
        for place in range(BINS)
    )
    return (
        f"<figure><figcaption><b>{name}</b> median {median(values):.4g}</figcaption>"
        f'<div class="bars">{bars}</div>'
        f'<div class="ends"><span>{low:.4g}</span><span>{high:.4g}</span></div></figure>'
    )
