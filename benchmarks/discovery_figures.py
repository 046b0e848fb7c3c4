"""The figures of discovery.py, and how they change with each threshold.

python benchmarks/discovery_figures.py results/discover/benchmark.jsonl
"""

import json
import sys
from pathlib import Path

import pandas as pd

from sbias.tools.discover import thresholds

RELIES, NONE_FOUND, UNSETTLED = "Model relies on it", "No shortcut found", "Not settled"
ON_MARK, RECALL, TRUE_EFFECT = 0.8, 0.5, 0.05
TRIED = {
    "LINK": (0.3, 0.4, 0.5),
    "FOREIGN": (0.35, 0.4, 0.45, 0.55, 0.65),
    "MAYBE_FOREIGN": (0.15, 0.25, 0.35),
    "PINNED": (0.6, 0.8, 1.0),
}


def is_mark(suspect):
    """A region that has most of its boxes on the mark, and at least half of the marks."""
    return suspect.get("on_mark", 0) >= ON_MARK and suspect.get("recall", 0) >= RECALL


def _mark(outcome):
    return next(filter(is_mark, outcome["suspects"]), {})


def _planted(line):
    biased, fair = line["biased"], line["fair"]
    relies = [each["model_relies"] == RELIES for each in (biased, fair)]
    return {
        "first": any(map(is_mark, biased["suspects"][:1])) and biased["shortcut"] != NONE_FOUND,
        "first, fair model": any(map(is_mark, fair["suspects"][:1]))
        and fair["shortcut"] != NONE_FOUND,
        "found": _mark(biased).get("verdict") == "found",
        "no shortcut found": NONE_FOUND in (biased["shortcut"], fair["shortcut"]),
        "told apart": relies == [True, False],
        "biased blamed for the mark": _mark(biased).get("model_relies") == "found",
        "fair blamed": relies[1],
        "fair blamed for the mark": _mark(fair).get("model_relies") == "found",
        "fair cleared of the mark": _mark(fair).get("model_relies") == "cleared",
    }


def _without_shortcut(line):
    outcome = line["reference"]
    found = [each["id"] for each in outcome["suspects"] if each["verdict"] == "found"]
    return {
        "region found": any(name.startswith("region") for name in found),
        "anything found": bool(found),
        "not settled": outcome["shortcut"] == UNSETTLED,
    }


def _against_truth(planted):
    """Each model's verdict on the mark, by what adding the true mark does to that model."""
    rows = [
        {
            "model": name,
            "true effect of 5 points": line[name]["true_effect"] >= TRUE_EFFECT,
            "verdict": _mark(line[name]).get("model_relies", "mark missed"),
        }
        for line in planted
        for name in ("biased", "fair")
    ]
    return pd.DataFrame(rows).value_counts().unstack(fill_value=0)


def _at(lines, **changed):
    """The regions' verdicts on the data again, from their stored scores and estimated links."""
    limit = {name: getattr(thresholds, name) for name in TRIED} | changed
    counts = dict.fromkeys(
        ("marks found", "marks asked about", "false regions", "needless questions"), 0
    )
    for line in lines:
        regions = line.get("biased", line.get("reference"))["suspects"]
        linked = [r for r in regions if "pinned" in r and r["link"] >= limit["LINK"]]
        linked = [r for r in linked if "reference" in line or is_mark(r)]
        found = any(
            r["overlay_score"] >= limit["FOREIGN"] or r["pinned"] >= limit["PINNED"] for r in linked
        )
        asked = not found and any(r["overlay_score"] >= limit["MAYBE_FOREIGN"] for r in linked)
        names = list(counts)[2:] if "reference" in line else list(counts)[:2]
        counts[names[0]] += found
        counts[names[1]] += asked
    return counts


def figures(lines):
    planted = [line for line in lines if "biased" in line]
    tables = []
    for chosen, measure, keys in (
        (planted, _planted, ("photographs", "mark", "shares")),
        ([line for line in lines if "reference" in line], _without_shortcut, ("photographs",)),
    ):
        frame = pd.DataFrame([{"cases": 1} | measure(line) for line in chosen])
        groups = [["all"] * len(chosen), *([str(line[key]) for line in chosen] for key in keys)]
        tables.append(pd.concat(frame.groupby(pd.Series(each)).sum() for each in groups).T)
    varied = {(n, value): _at(lines, **{n: value}) for n, tried in TRIED.items() for value in tried}
    tables += [_against_truth(planted), pd.DataFrame(varied).T]
    return "\n\n".join(table.to_string() for table in tables)


if __name__ == "__main__":
    print(figures(list(map(json.loads, Path(sys.argv[1]).read_text().splitlines()))))
