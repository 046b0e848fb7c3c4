import numpy as np
import pytest

from sbias import runner, settings
from sbias.data.dataset import Dataset, Split
from sbias.errors import UserError
from sbias.reporting.results import find
from sbias.runs import workdir
from sbias.tools.audit import mistakes, probes
from sbias.tools.gaps import FOUND, NONE_FOUND
from sbias.trained import Model, load_model
from sbias.training.sweep import Sweep


@pytest.mark.parametrize("shape", [(16, 24, 3), (5, 3, 1)])
def test_saliency_peaks_on_the_pixel_that_decides(shape):
    image = np.ones(shape, np.float32)
    saliency = mistakes.occlusion(lambda x: 3 * x[:, 0, -1, 0], image, 0 * image)
    assert saliency[0, -1] == saliency.max() > 0 and saliency[-1, 0] == 0


@pytest.mark.parametrize(("attribute_shows", "readable"), [(1, 1.0), (0, 0.5)])
def test_the_probe_reads_the_attribute_not_the_class_and_the_refit_ignores_it(
    attribute_shows, readable
):
    def examples(sizes):
        groups = np.repeat(np.arange(4), sizes)
        return Split(groups, groups // 2, groups % 2)

    def features_of(batch):
        return np.float32(np.c_[batch.label, attribute_shows * batch.attribute] - 0.5)

    data = Dataset(None, examples([40, 2, 2, 40]), examples([10] * 4), {}, None)
    shortcut = {"kernel": np.array([[0, 0], [-1, 1]]), "bias": np.zeros(2)}
    reading = probes.read(data, features_of, shortcut, 0.01)
    assert reading.attribute_correct.mean() / 10 == readable
    assert reading.refit_correct.tolist() == [10] * 4
    wrong = mistakes.in_group(data, reading.logits, 2)
    assert wrong.tolist() == list(range(20, 30))


@pytest.mark.parametrize(("correlation", "answer"), [("1", FOUND), ("0.5", NONE_FOUND)])
def test_color_mnist_has_a_shortcut_only_if_it_is_biased(correlation, answer, tmp_path):
    changes = {"seeds": "range(5)", "data.correlation": correlation, "control": answer == FOUND}
    config = settings.load_config("audit:smoke", changes)
    study = runner.load_study(config)
    workdir.write_manifest(tmp_path, runner._manifest(config, study, ""))  # spares the report
    outcomes = study.train(Sweep(tmp_path / "checkpoints"))
    findings = study.findings(outcomes)
    assert findings.summary.startswith(answer)
    strength = find(findings.rows, "cramers_v", "train", arm="erm").mean
    assert strength == pytest.approx(2 * float(correlation) - 1, abs=0.03)
    worst = [find(findings.rows, "worst_group_accuracy", arm=arm).mean for arm in ("erm", "refit")]
    assert worst[1] > 0.8 and (worst[0] < 0.5 or answer == NONE_FOUND)
    # The network that the probes take apart is the one that was trained.
    run = outcomes[4]
    right = study._read(run).logits.argmax(1) == run.job.data.test.label
    assert right.sum() == run.record.last["test_correct"].sum()
    if answer == FOUND:
        assert find(findings.rows, "cramers_v", "train", arm="unbiased").mean < 0.03
        assert findings.claims[2].verdict == "reproduced"  # the bias widens the gap
        test = run.job.data.test
        images = run.job.data.images(run.job.pool, test)
        for arm, choice in {"erm": {}, "refit": {"arm": "refit"}}.items():
            answers = load_model(tmp_path, seed=run.seed, **choice).predict(images)
            reported = find(findings.rows, selection="last", arm=arm).values[-1]
            assert (answers == test.label).mean() == pytest.approx(reported)


@pytest.mark.parametrize(
    ("field", "value"), [("refit_l2", "0"), ("model.backbone", "vgg"), ("dataset", "birds")]
)
def test_bad_settings_are_refused_before_training(field, value):
    with pytest.raises(UserError, match=value):
        runner.load_study(settings.load_config("audit:smoke", {field: value}))


@pytest.mark.slow
def test_features_without_an_attribute_whose_test_split_differs(tmp_path):
    split = np.repeat(["train", "val", "test"], 60)
    label = np.where(split == "test", np.arange(180) % 2, np.arange(180) % 3)
    shown = np.where(split == "test", 1 - label, label)
    np.save(tmp_path / "features.npy", embeddings := 5 + np.eye(3)[shown] / 1000)  # in any units
    lines = [
        f"scan{i}.png,{'abc'[y]},{s}" for i, (y, s) in enumerate(zip(label, split, strict=True))
    ]
    (tmp_path / "table.csv").write_text("\n".join(["file,label,split", *lines]))
    changes = {"data.path": tmp_path / "table.csv", "data.features": tmp_path / "features.npy"}
    changes |= {
        "train.learning_rate": 0.3,
        "train.epochs": 20,
        "seeds": "(0,)",
        "data.copies": "none",
    }
    config = settings.load_config("audit:smoke", {k: str(v) for k, v in changes.items()})
    study = runner.load_study(config)
    findings = study.findings(study.train(sweep := Sweep(tmp_path / "checkpoints")))
    model = Model(study.predictor(sweep, 0, {}))
    assert model.predict_proba(embeddings).argmax(1).tolist() == shown.tolist()
    assert findings.summary.startswith("Accuracy falls from 100.0% on validation data to 0.0%")
    assert "Test accuracies leave out the class “c”, which the test split lacks." in findings.notes
    (listed,) = next(part.items for part in findings.sections if "mistakes" in part.title)
    of_class_a = {(f"scan{i}.png", "b") for i in range(120, 180, 2)}
    assert len(of_class_a & {(line[1], line[2][1]) for line in listed.body}) == 6
