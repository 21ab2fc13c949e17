"""Labels and batches as transformers 5.27.1 gives them. validation/ runs the real Trainer."""

import pickle
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import detmap
from detmap.huggingface import ComputeMetrics, unpadded

WIDE, TALL = (300, 400), (400, 300)  # height and width
BOXES = np.array([[20.0 + 55 * n, 30 + 50 * n, 70 + 55 * n, 80 + 50 * n] for n in range(5)])
EXACT = {"boxes": BOXES, "scores": [0.9] * 5, "labels": [0] * 5}


class Processor:
    """Halves each image. Its outputs are corners already."""

    do_pad = True

    def __call__(self, images, do_pad, **_):
        assert not do_pad
        return {"pixel_values": [images[0][::2, ::2].transpose(2, 0, 1)]}

    def post_process_object_detection(self, outputs, threshold, target_sizes):
        return [
            EXACT | {"boxes": boxes.numpy() * np.tile(size[::-1], 2)}
            for boxes, size in zip(outputs.pred_boxes, target_sizes, strict=True)
        ]


def label(original, size=None, *, converted=True):
    """Padding changes `size` and the fractions. It leaves `area` in the resized image's pixels."""
    size = np.array(original) // 2 if size is None else np.array(size)
    corner, end = np.hsplit(BOXES / 2, 2)
    fractions = np.hstack([(corner + end) / 2, end - corner]) / np.tile(size[::-1], 2)
    return {
        "size": size,
        "class_labels": np.zeros(5, int),
        "boxes": fractions if converted else BOXES / 2,
        "area": np.full(5, 50 * 50 / 4),
        "iscrowd": np.zeros(5, int),
        "orig_size": np.array(original),
    }


def outputs_of(frames):
    """Exact, in fractions of these heights and widths."""
    boxes = np.array([BOXES / np.tile(frame[::-1], 2) for frame in frames])
    return {"loss_ce": np.array(0.0)}, np.zeros((len(frames), 5, 2)), boxes


def metrics_of(preds, labels, **options):
    evaluator = detmap.Evaluator(**options)
    evaluator.update(preds, labels)
    return evaluator.compute().metrics


PADDED = [label(WIDE, (200, 200)), label(TALL, (200, 200))]


def test_padded_labels_are_refused_until_their_padding_is_taken_out():
    parts = detmap.Evaluator(), detmap.Evaluator()
    parts[1].update([EXACT] * 2, PADDED)
    parts[0].merge(parts[1])
    with pytest.raises(detmap.InputError, match=r"padded images(.|\n)*huggingface.unpadded"):
        pickle.loads(pickle.dumps(parts[0])).compute()
    labels = unpadded(PADDED, Processor())
    assert [own["padded_size"] for own in labels] == [[400, 400]] * 2
    metrics = metrics_of([EXACT] * 2, labels)
    assert (metrics["APs"], metrics["APm"]) == (None, 1)


def test_predictions_that_are_as_padded_as_their_labels_get_a_word_on_sizes():
    labels = [label(WIDE, (200 + 10 * n, 200)) for n in range(4)]
    preds = [EXACT | {"boxes": BOXES * np.tile([1, 150 / own["size"][0]], 2)} for own in labels]
    with pytest.warns(detmap.DetmapWarning, match="padded images.*count as smaller"):
        assert metrics_of(preds, labels)["AP"] == 1


@pytest.mark.filterwarnings("ignore:.*[Aa]lmost nothing")
def test_stretched_labels_are_never_taken_for_padded():
    stretched = label(WIDE) | {"size": np.array([200, 200])}
    assert metrics_of([EXACT] * 9, [stretched] * 9)["AP"] == 1
    # These fit the other reading, but an object lies where its padding would be.
    weak = EXACT | {"boxes": BOXES * [1, 4 / 3, 1, 4 / 3]}
    with pytest.warns(detmap.DetmapWarning, match="every score is"):
        assert metrics_of([weak] * 9, [stretched] * 9)["AP"] < 0.2


def test_labels_that_were_not_converted_are_in_the_resized_images_pixels():
    raw = label(WIDE, converted=False)
    assert metrics_of([EXACT], [raw], gt_box_format="xyxy")["APm"] == 1
    labels = unpadded([label(WIDE, (200, 200), converted=False)], Processor())
    assert metrics_of([EXACT], labels, gt_box_format="xyxy")["APm"] == 1
    for size in (150, 200), (600, 800):
        by_hand = raw | {"boxes": BOXES, "size": np.array(size)}
        with pytest.raises(detmap.InputError, match="Drop size"):
            metrics_of([EXACT], [by_hand], gt_box_format="xyxy")


def test_labels_of_other_settings_are_refused_if_they_may_be_padded():
    with pytest.raises(detmap.InputError, match="on the processor itself"):
        unpadded([label(WIDE, (100, 100))], Processor())
    [kept] = unpadded([label(WIDE, (75, 100))], Processor())
    assert kept["size"].tolist() == [75, 100]


@pytest.mark.parametrize("frames", [[(400, 400)] * 2, [WIDE, TALL]], ids=["padded", "pixel mask"])
def test_padding_changes_neither_ap_nor_sizes_in_the_trainer(frames):
    pytest.importorskip("torch")
    flat = ComputeMetrics(Processor())(
        SimpleNamespace(predictions=[outputs_of(frames)], label_ids=[PADDED])
    )
    assert flat["AP"] == flat["APm"] == 1 and "APs" not in flat


class Trainer:
    """Gathers as the real one was seen to, in one process with batches of eight."""

    def __init__(self, compute_metrics, *, use_gather_object=False):
        self.compute_metrics = compute_metrics
        self.accelerator = SimpleNamespace(num_processes=1, gather_for_metrics=self.gather)
        self.gather_function = lambda data: self.gather(data, use_gather_object)

    def gather(self, data, use_gather_object=False):
        if self.length == 8:
            return data
        if use_gather_object:
            return data[: self.length]
        if isinstance(data, tuple):
            return data
        return [{key: value[: self.length] for key, value in own.items()} for own in data]

    def evaluate(self, images):
        predictions, labels = [], []
        for self.length in 8, images - 8:
            predictions.append(self.gather_function(outputs_of([WIDE] * self.length)))
            labels.append(self.gather_function([label(WIDE)] * self.length))
        return self.compute_metrics(SimpleNamespace(predictions=predictions, label_ids=labels))

    predict = evaluation_loop = evaluate


@pytest.mark.parametrize("images", [9, 10, 13])
@pytest.mark.parametrize("use_gather_object", [False, True])
def test_a_short_last_batch_loses_no_object(images, use_gather_object, monkeypatch):
    pytest.importorskip("torch")
    mended = type("Trainer", (Trainer,), {})
    monkeypatch.setitem(sys.modules, "transformers", SimpleNamespace(Trainer=mended))
    metrics = ComputeMetrics(Processor())
    assert mended(metrics, use_gather_object=use_gather_object).evaluate(images)["AP"] == 1
    assert metrics.result.per_class[0].objects == 5 * images


@pytest.mark.parametrize("images", [9, 10])
def test_labels_that_another_loop_has_cut_are_refused(images):
    pytest.importorskip("torch")
    with pytest.raises(detmap.InputError, match=r"last batch is short(.|\n)*use_gather_object"):
        Trainer(ComputeMetrics(Processor())).evaluate(images)
