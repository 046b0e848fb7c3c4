"""Whether `mitigate` removes a mark that was planted in photographs.

    python benchmarks/mitigation.py {development,held-out} DATA --out results.jsonl

The sets, marks and halves are those of discovery.py. Each case adds a line to the output, so the
command resumes. It ends with the figures of all lines.

A case has 200 images of each class. `discover` searches them, and `mitigate` gets no help and its
default settings. The models are then tested on 200 new photographs of each class, with the true
mark. The fair model is a logistic regression on the same backbone and the same training images
without marks, with its penalty chosen on the same validation images.
"""

import contextlib
import functools
import io
import tempfile
from pathlib import Path

import discovery
import numpy as np
import pandas as pd
from photographs import Case
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from sbias import UserError, runner, settings
from sbias.tools.discover import kept
from sbias.tools.discover.seed_data import SeedData
from sbias.training.sweep import Sweep

PER_CLASS = 200
MOST_CHANGE, MOST_LOSS = 0.05, 0.03
TWO_MARKS = {
    "development": [Case("xray", "date+arrow", (80, 5))],
    "held-out": [
        Case(name, marks, (80, 5))
        for name, marks in zip(
            discovery.HALVES["held-out"][0],
            ("logo+banner", "ruler+tag", "ink+tag", "banner+ruler"),
            strict=True,
        )
    ],
}


def cases(half):
    """Each set with each mark once, then two marks at once, then the other shares."""
    planted = [case for case in discovery.cases(half) if case.shares[0] != case.shares[1]]
    first = len(planted) // len(discovery.SHARES)
    return [*planted[:first], *TWO_MARKS[half], *planted[first:]]


def loaded(study, images, folder, **fields):
    images[["file", "label"]].to_csv(folder / "images.csv", index=False)
    fields["data.path"] = folder / "images.csv"
    return runner.load_study(settings.load_config(study, fields))


def features(images, folder):
    """From each file to its features, by the backbone that `mitigate` takes."""
    data = SeedData(loaded("mitigate", images, folder).task, 0)
    paths = data.task.source().paths
    return dict(zip((str(paths[r]) for r in data.examples.row), data.whole_features, strict=True))


def mitigated(images, folder):
    """The trained study."""
    # The edits of the search only judge its reference model, so it needs few.
    search = loaded("discover", images, folder, **{"words.model": "", "regions.edits": 20})
    found = search.findings(search.train(Sweep(folder / "search")))
    (folder / kept.FILE).write_bytes(found.files[kept.FILE])
    study = loaded("mitigate", images, folder, **{"suspect.workdir": folder})
    study.train(Sweep(folder / "checkpoints"))  # and no report: the test here is a harder one
    return study


def fair(study, marked, unmarked, of_file):
    data, paths = study.task.dataset("", 0), study.task.source().paths
    plain = dict(
        zip(marked.sort_values("original").file, unmarked.sort_values("original").file, strict=True)
    )
    (x, y), (x_val, y_val) = (
        (np.stack([of_file[plain[str(paths[row])]] for row in split.row]), split.label)
        for split in (data.train, data.val)
    )
    fits = [LogisticRegression(C=c, max_iter=1000).fit(x, y) for c in np.logspace(-3, 2, 6)]
    return max(
        fits, key=lambda fit: (fit.score(x_val, y_val), -log_loss(y_val, fit.predict_proba(x_val)))
    ).predict


def run(case, images_of, folder):
    line, marks = {"case": str(case), **case._asdict()}, case.mark.split("+")
    images, unmarked = images_of(case), images_of(case._replace(mark=""))
    try:
        study = mitigated(images, folder)
    except UserError as error:
        return line | {"refused": str(error).partition("\n")[0]}
    # New photographs, in which only class 1 has a mark. So every one goes against the bias.
    new = {
        m: images_of(case._replace(mark=m, shares=(0, 100)), to_train=True)
        for m in {"", *marks, case.mark}
    }
    of_file = features(pd.concat([unmarked, *new.values()]).drop_duplicates("file"), folder)
    models = [lambda x, n=n: study.head(n, 0).classes(x[:, None]) for n in (0, -1)]
    models.append(fair(study, images, unmarked, of_file))

    def predicted(model, mark):
        return model(np.stack([of_file[file] for file in new[mark].file])), (
            new[mark].label == "class 1"
        ).to_numpy()

    def measured(model):
        results = {mark: predicted(model, mark) for mark in new}
        drawn = {mark: np.mean(said[label] == 0) for mark, (said, label) in results.items()}
        return {
            "changes": [float(drawn[mark] - drawn[""]) for mark in marks],
            "against": float(np.mean(np.equal(*results[case.mark]))),
            "unmarked": float(np.mean(np.equal(*results[""]))),
        }

    line |= dict(zip(("erm", "mitigated", "fair"), map(measured, models), strict=True))
    return line | {"new": len(new[""]), "removed": study.removed}


def figures(lines):
    """A case in which nothing was removed counts as a failure."""

    def is_removed(line, model="mitigated"):
        return model in line and max(map(abs, line[model]["changes"])) <= MOST_CHANGE + 1e-9

    def is_close(line, model="mitigated"):
        return (
            model in line and line[model]["against"] >= line["fair"]["against"] - MOST_LOSS - 1e-9
        )

    text = []
    for title, count in (("One mark", 1), ("Two marks", 2)):
        own = [line for line in lines if len(line["mark"].split("+")) == count]
        done = [line for line in own if "mitigated" in line]
        text.append(f"{title}: {len(own)} cases, {len(own) - len(done)} refused")
        for model in ("erm", "mitigated", "fair") if done else ():
            changes = [max(map(abs, line[model]["changes"])) for line in done]
            means = (
                np.mean([line[model][key] for line in done]) for key in ("against", "unmarked")
            )
            text.append(
                f"  {model:9}  change of at most 5 points: {sum(is_removed(e, model) for e in own)}"
                f" (mean {100 * np.mean(changes):.1f}, most {100 * max(changes):.1f}); within 3 "
                f"points of fair: {sum(is_close(each, model) for each in own)}; accuracy "
                "against the mark {:.1%}, unmarked {:.1%}".format(*means)
            )
    return "\n".join(text)


def main():
    def one(case, images_of):
        with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stderr(io.StringIO()):
            return run(case, functools.partial(images_of, per_class=PER_CLASS), Path(folder))

    print(figures(discovery.measured(__doc__, cases, one)))


if __name__ == "__main__":
    main()
