"""No output replaces an input, opens a private file, or leaves half of a set."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest
from common import ROOT, WAREHOUSE, run
from oracle import quietly
from writers import Writer

import detmap
from detmap import DetmapError, InputError
from detmap.cli import cli
from detmap.support import atomic

needs_posix = pytest.mark.skipif(sys.platform == "win32", reason="it has no modes")
pytestmark = pytest.mark.filterwarnings("ignore::detmap.DetmapWarning")

SIDE_FILES = ["--names", "names.txt", "--class-map", "map.json", "--settings", "settings.json"]
RULES = ["--protocol", "rules.yaml"]
GROUPS = ["--attributes", "images.csv", "--group-by", "light"]
POINT = ["--confidence", "threshold.json"]
PAIR = ["gt.json", "dt.json", *SIDE_FILES]
# Each command that writes, with every kind of file that it reads.
COMMANDS = {
    "eval": [*PAIR, *RULES, *POINT, "--attributes", "images.csv"],
    "merge": ["a.npz", *POINT, "--attributes", "images.csv"],
    "errors": [*PAIR, *RULES, *POINT],
    "threshold": [*PAIR, *RULES, *GROUPS],
    "tune": ["gt.json", "dt.json", *SIDE_FILES[:4], *RULES, *GROUPS, "--bootstrap", 10],
    "audit": PAIR,
    "report": [*PAIR, *RULES, *POINT, "--attributes", "images.csv", "--bootstrap", 0],
    "rank": [*PAIR, *RULES, *POINT, *GROUPS, "--bootstrap", 10],
    "convert": PAIR,
    "fix": ["gt.json", "review.csv", "--names", "names.txt"],
}
OUTPUTS = "--csv", "--plots", "--save", "--save-matches", "--save-protocol", "--out"


def outputs_of(command):
    options = cli.get_command(None, command).params
    return [(flag, own.metavar) for own in options for flag in own.opts if flag in OUTPUTS]


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.fixture
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    box = {"category_id": 0, "bbox": [10, 10, 50, 50]}
    objects = [box | {"image_id": image} for image in range(12)]
    Path("gt.json").write_text(json.dumps(objects))
    Path("dt.json").write_text(json.dumps([row | {"score": 0.05} for row in objects]))
    Path("review.csv").write_text("kind,object,class,x,y,w,h,decision\n")
    Path("names.txt").write_text("cat\n")
    Path("map.json").write_text('{"0": 0}')
    Path("images.csv").write_text(
        "image_id,light\n" + "".join(f"{n},{n // 2}\n" for n in range(12))
    )
    shutil.copy(ROOT / "fixtures/settings-v1.json", "settings.json")
    detmap.get_protocol("coco").save("rules.yaml")
    detmap.evaluate("gt.json", "dt.json", save_matches="a.npz").threshold().save("threshold.json")
    return contents(".")


def test_the_list_has_every_command_and_flag_that_writes():
    writing = {name for name in cli.list_commands(None) if outputs_of(name)}
    assert writing == {*COMMANDS, "predict"}  # which needs a model: see tests/predicting
    for name in cli.list_commands(None):
        for option in cli.get_command(None, name).params:
            says_so = (getattr(option, "help", None) or "").startswith(("Write", "Save", "Draw"))
            assert not says_so or set(option.opts) & set(OUTPUTS), (name, option.opts)


@pytest.mark.long
@needs_posix
@pytest.mark.parametrize(
    ("command", "flag", "kind"),
    [(name, *output) for name in COMMANDS for output in outputs_of(name)],
)
def test_each_output_set_to_each_input(command, flag, kind, inputs):
    words = [command, *COMMANDS[command], flag]
    written = "out" if kind == "DIR" else "out.json"
    assert run(*words, written).exit_code == 0
    names = sorted(os.listdir(written)) if kind == "DIR" else [None]
    earlier = contents(".")
    for victim in (word for word in COMMANDS[command] if Path(str(word)) in inputs):
        # A folder's files have fixed names, so there the input is linked under the last of them.
        target = Path(written, names[-1]) if kind == "DIR" else Path(written)
        target.unlink()
        target.symlink_to(Path(victim).absolute())
        for path in [written] if kind == "DIR" else [written, victim]:
            outcome = run(*words, path)
            assert outcome.exit_code == 2, (victim, outcome.stderr)
            assert "is one of the inputs" in outcome.stderr or "End the name" in outcome.stderr
        assert contents(".") == earlier | {target: inputs[Path(victim)]}


LABELS = [name.removeprefix("gt_") for name in vars(Writer) if name.startswith("gt_")]
RESULTS = [name.removeprefix("dt_") for name in vars(Writer) if name.startswith("dt_")]
RESULTS.remove("columns")  # which is no file
opened = []
sys.addaudithook(lambda event, details: opened and event == "open" and opened.append(details[0]))


@pytest.mark.parametrize(
    ("gt", "dt"),
    [
        *((own, "mot" if own == "mot" else "tsv") for own in LABELS),
        *(("coco", own) for own in RESULTS),
    ],
)
def test_every_file_that_a_reader_opens_is_guarded(gt, dt, warehouse, save, tmp_path):
    writer = Writer(*warehouse, save)
    truth, options = getattr(writer, f"gt_{gt}")()
    found, more = getattr(writer, f"dt_{dt}")()
    opened[:] = [None]
    try:
        evaluation = detmap.evaluate(truth, found, **options | more, skip_invalid=True)
        paths = {os.fspath(own) for own in opened if isinstance(own, str | Path)}
    finally:
        opened.clear()
    paths = {own for own in paths if own.startswith(str(tmp_path)) and os.path.isfile(own)}
    assert paths
    for path in paths:
        with pytest.raises(InputError, match="one of the inputs"):
            evaluation.to_csv(path)


def test_a_photo_is_an_input_and_an_earlier_report_beside_it_is_not(tmp_path):
    photo = shutil.copy(WAREHOUSE[0].with_name("images") / "dock_001.jpg", tmp_path)
    words = "report", *WAREHOUSE, "--images", tmp_path, "--bootstrap", 0, "-o"
    assert "one of the inputs" in run(*words, photo).stderr
    assert [run(*words, tmp_path / "report.html").exit_code for _ in range(2)] == [0, 0]


def test_a_results_own_methods_keep_to_it(inputs, tmp_path, monkeypatch):
    evaluation = detmap.evaluate("gt.json", "dt.json", attributes="images.csv")
    monkeypatch.chdir(tmp_path.parent)
    writers = [evaluation.to_csv, evaluation.threshold().save, evaluation.audit().to_csv]
    for write in *writers, evaluation.tune(bootstrap=10).save, evaluation.report:
        with pytest.raises(InputError, match="one of the inputs"):
            write(tmp_path / "dt.json")
    with pytest.raises(InputError, match=r"images\.csv is one of the inputs"):
        evaluation.errors().to_csv(tmp_path)
    monkeypatch.chdir(tmp_path)
    assert contents(".") == inputs
    for _ in range(2):  # another run's input, and its own earlier output, are no inputs of this one
        evaluation.threshold().save("threshold.json")


def test_an_evaluator_keeps_to_it(inputs):
    evaluator = detmap.Evaluator(gt="gt.json")
    evaluator.update([{"image_id": 1, "boxes": [[10, 10, 60, 60]], "scores": [1], "labels": [0]}])
    for write in evaluator.save, evaluator.compute().to_csv, detmap.threshold(evaluator).save:
        with pytest.raises(InputError, match="one of the inputs"):
            write("gt.json")


def test_two_outputs_may_not_share_a_file(inputs):
    outcome = run("eval", "gt.json", "dt.json", "--save-matches", "out", "--csv", "out")
    assert outcome.exit_code == 2 and "two outputs" in outcome.stderr
    assert detmap.merge("out").metrics["AP"] == pytest.approx(1)


@needs_posix
@pytest.mark.parametrize("mode", [0o600, 0o640, 0o664])
def test_a_replaced_file_keeps_its_mode_from_the_first_byte(mode, tmp_path):
    (path := tmp_path / "private.csv").write_text("old")
    path.chmod(mode)
    os.utime(path, (0, 0))
    with atomic.replacing(path) as file:
        assert os.fstat(file.fileno()).st_mode & 0o777 == mode
    assert (path.stat().st_mode & 0o777, path.read_text()) == (mode, "")
    assert path.stat().st_mtime > 0


def test_a_read_only_file_is_refused(tmp_path, monkeypatch):
    (path := tmp_path / "kept.csv").write_text("old")
    monkeypatch.setattr(os, "access", lambda *_: False)  # root may write to any file
    with pytest.raises(DetmapError, match="read-only"):
        atomic.write_text(path, "new")
    assert contents(tmp_path) == {path: b"old"}


def test_a_failed_convert_leaves_the_old_pair(tmp_path, monkeypatch):
    def full_disk(*_):
        yield b"["
        raise OSError(28, "No space left on device")

    quietly(detmap.convert, *WAREHOUSE, out=tmp_path, classes=[1])
    before = contents(tmp_path)
    monkeypatch.setattr("detmap.evaluation.convert.coco.json_rows", full_disk)
    with pytest.raises(DetmapError, match=r"dt\.json: No space"):
        detmap.convert(*WAREHOUSE, out=tmp_path)
    assert contents(tmp_path) == before
