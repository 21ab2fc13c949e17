"""Running each benchmark's own script. Each runner gives its figures under detmap's names."""

from __future__ import annotations

import contextlib
import importlib
import io
import json
import re
import subprocess
import sys
import sysconfig
import tempfile
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from borrowed import harness

HOME = harness.WORK / "references"
PER_CLASS = 15  # in place of LVIS's 10,000, so that small files reach the limit
_VISDRONE = (
    "VOCap calcAccuracy compOas createIntImg dropObjectsInIgr evalRes findImageList saveAnnoRes"
)
SOURCES = {
    "cvgroup-njust/CityPersons/839c22fb05a16c150cb77f9b73a5c0e9642af21e": (
        "evaluation/eval_script/coco.py evaluation/eval_script/eval_MR_multisetup.py"
    ),
    "sejong-rcv/MLPD-Multi-Label-Pedestrian-Detection/8e583929a97b9f959634efa69174435ad0252a57": " ".join(
        f"evaluation_script/{name}.py" for name in ("coco", "cocoeval", "evaluation_script")
    ),
    "megvii-model/CrowdDetection/9786f58869a55af3e0b51fc78f8638a825dae4a2": " ".join(
        f"evaluate/APMRToolkits/{name}.py" for name in ("__init__", "database", "image")
    ),
    "biubug6/Pytorch_Retinaface/b984b4b775b2c4dced95c1eadd195a5c7d32a60b": (
        "widerface_evaluate/evaluation.py widerface_evaluate/box_overlaps.pyx"
    ),
    "achalddave/large-vocab-devil/87dcb5e072914bce47c8c795312950e75c14d4cf": "scripts/evaluate_ap_fixed.py",
    "CAPTAIN-WHU/DOTA_devkit/99388551054be9a6dabb01c8bb2a7eb562d57b4f": (
        "dota_evaluation_task1.py ResultMerge_multi_process.py dota_utils.py polyiou.cpp polyiou.h polyiou.i"
    ),
    "VisDrone/VisDrone2018-DET-toolkit/005445782213e20cb91bc50a597db3dd949e749a": " ".join(
        f"utils/{name}.m" for name in _VISDRONE.split()
    ),
    "kemaloksuz/LRP-Error/ec408f3c8a3bc3408e0fdc84469e0101245f3bfb": "pycocotools/pycocotools/cocoeval.py",
    "bowenc0221/boundary-iou-api/37d25586a677b043ed585f10e5c42d4e80176ea9": (
        "boundary_iou/utils/__init__.py boundary_iou/utils/boundary_utils.py "
        "boundary_iou/coco_instance_api/coco.py boundary_iou/coco_instance_api/cocoeval.py"
    ),
}
STATS = ["AP", "AP50", "AP75", "APs", "APm", "APl", "AR1", "AR10", "AR100", "ARs", "ARm", "ARl"]


def prepare() -> None:
    """Fetch the scripts, and compile the two that need it. That needs SWIG and a C++ compiler."""
    for source, files in SOURCES.items():
        for name in files.split():
            if not (path := HOME / source.split("/")[1] / name).exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                urllib.request.urlretrieve(
                    f"https://raw.githubusercontent.com/{source}/{name}", path
                )
    if not (HOME / "xtcocotools").exists():
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", HOME]
        subprocess.run([*pip, "xtcocotools==1.14.3"], check=True)
    compiler = [
        "c++",
        "-shared",
        "-fPIC",
        "-O2",
        "-w",
        "-I",
        sysconfig.get_path("include"),
        "-I",
        np.get_include(),
    ]
    if not (HOME / "DOTA_devkit/_polyiou.so").exists():
        for command in (
            ["swig", "-c++", "-python", "polyiou.i"],
            [*compiler, "polyiou.cpp", "polyiou_wrap.cxx", "-o", "_polyiou.so"],
        ):
            subprocess.run(command, cwd=HOME / "DOTA_devkit", check=True)
    if not (wider := HOME / "Pytorch_Retinaface/widerface_evaluate").joinpath("bbox.so").exists():
        (wider / "bbox.pyx").write_text(
            (wider / "box_overlaps.pyx").read_text().replace("np.float_t", "np.float64_t")
        )
        for command in (
            [sys.executable, "-m", "cython", "--cplus", "bbox.pyx"],
            [*compiler, "bbox.cpp", "-o", "bbox.so"],
        ):
            subprocess.run(command, cwd=wider, check=True)


@contextlib.contextmanager
def imported(folder: str, *names: str, **stand_ins: Any) -> Iterator[list[Any]]:
    """Import them as they are, under the NumPy that they expect, and forget them afterwards."""
    for compiled in "scipy.io", "cv2", "lvis":  # these cannot be imported a second time
        importlib.import_module(compiled)
    linspace, path = np.linspace, [str(HOME / folder), *sys.path]
    old = {"float": float, "linspace": lambda a, b, n=50, **more: linspace(a, b, int(n), **more)}
    unused = {
        name: mock.MagicMock()
        for name in (
            "IPython",
            "matplotlib",
            "matplotlib.pyplot",
            "matplotlib.collections",
            "matplotlib.patches",
        )
    }
    with (
        mock.patch.dict(sys.modules, unused | stand_ins),
        mock.patch.object(sys, "path", path),
        mock.patch.dict(vars(np), old),
        contextlib.redirect_stdout(io.StringIO()),
        contextlib.redirect_stderr(io.StringIO()),
    ):
        yield list(map(importlib.import_module, names))


def finished(evaluation: Any) -> Any:
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return evaluation


def citypersons(gt: Path, dt: Path) -> dict[str, float]:
    figures, source = {}, (HOME / "CityPersons/evaluation/eval_script/coco.py").read_text()
    with imported("CityPersons/evaluation/eval_script", "eval_MR_multisetup") as [script]:
        coco: dict[str, Any] = {"unicode": str}
        exec(re.sub(r"print ('.*)", r"print(\1)", source), coco)  # it is Python 2
        for setup, name in enumerate(["MR", "MR_small", "MR_heavy", "MR_all"]):
            truth = coco["COCO"](str(gt))
            evaluation = script.COCOeval(truth, truth.loadRes(str(dt)), "bbox")
            evaluation.evaluate(setup)
            evaluation.accumulate()
            recall = evaluation.eval["TP"]  # its summary only prints two decimals of this
            figures[name] = np.exp(np.log(1 - recall[recall > -1]).mean())
    return figures


def kaist(gt: Path, dt: Path) -> dict[str, float]:
    with imported(
        "MLPD-Multi-Label-Pedestrian-Detection/evaluation_script", "evaluation_script"
    ) as [script]:
        parts = script.evaluate(str(gt), str(dt))
        return {
            "MR" if part == "all" else f"MR_{part}": own.summarize(0) for part, own in parts.items()
        }


def crowdhuman(gt: Path, dt: Path) -> dict[str, float]:
    with imported("CrowdDetection/evaluate", "APMRToolkits") as [script]:
        database = script.Database(str(gt), str(dt), "box", None, 0)
        database.compare()
        return {"AP": database.eval_AP()[0], "MR": database.eval_MR()[0]}


def widerface(gt: Path, dt: Path) -> dict[str, float]:
    with imported("Pytorch_Retinaface/widerface_evaluate", "evaluation") as [script]:
        script.evaluation(str(dt), str(gt))
        printed = re.findall(r"(\w+) +Val AP: (.*)", sys.stdout.getvalue())
    return {f"AP_{level.lower()}": float(value) for level, value in printed}


def dota(gt: Path, dt: Path) -> dict[str, float]:
    with (
        imported("DOTA_devkit", "ResultMerge_multi_process", "dota_evaluation_task1") as [
            merging,
            script,
        ],
        tempfile.TemporaryDirectory() as merged,
    ):
        merging.mergebase(str(dt), merged, merging.py_cpu_nms_poly_fast)
        (images := Path(merged, "images")).write_text("\n".join(path.stem for path in gt.iterdir()))
        names = [path.stem.removeprefix("Task1_") for path in dt.iterdir()]
        files = f"{merged}/Task1_{{:s}}.txt", f"{gt}/{{:s}}.txt", images
        return {"AP": np.mean([script.voc_eval(*files, name, 0.5, True)[2] for name in names])}


def visdrone(gt: Path, dt: Path) -> dict[str, float]:
    """In Octave."""
    code = f"""addpath('{HOME}/VisDrone2018-DET-toolkit/utils');
    function m = mean2(x) m = mean(x(:)); end
    names = findImageList('{gt}');
    [truth, found] = saveAnnoRes('{gt}', '{dt}', '{gt.with_name("images")}', length(names), names);
    figures = cell(1, 7); [figures{{:}}] = calcAccuracy(length(names), truth, found);
    printf('%.17g ', figures{{:}});"""
    printed = subprocess.run(
        ["octave-cli", "--eval", code], capture_output=True, text=True, check=True
    ).stdout
    names = "AP", "AP50", "AP75", "AR1", "AR10", "AR100", "AR500"
    return {
        name: float(value) / 100 for name, value in zip(names, printed.split()[-7:], strict=True)
    }


def crowdpose(gt: Path, dt: Path) -> dict[str, float]:
    stand_ins = {"xtcocotools.mask": mock.MagicMock()}  # its masks are compiled for an older NumPy
    with imported("", "xtcocotools.coco", "xtcocotools.cocoeval", **stand_ins) as [coco, script]:
        script.round = lambda value, _: value  # it gives the three parts to four decimals only
        truth, sigmas = (
            coco.COCO(str(gt)),
            np.array([79, 79, 72, 72, 62, 62, 107, 107, 87, 87, 89, 89, 79, 79]) / 100 / 10,
        )
        evaluation = script.COCOeval(
            truth, truth.loadRes(str(dt)), "keypoints_crowd", sigmas, use_area=False
        )
        names = "AP AP50 AP75 AR AR50 AR75 AP_easy AP_medium AP_hard"
        return dict(zip(names.split(), finished(evaluation).stats, strict=True))


def lvis_fixed(gt: Path, dt: Path) -> dict[str, float]:
    stand_ins = {
        name: mock.MagicMock() for name in ("lvdevil", "lvdevil.utils", "lvdevil.utils.logger")
    }
    with (
        imported("large-vocab-devil/scripts", "evaluate_ap_fixed", **stand_ins) as [script],
        tempfile.TemporaryDirectory() as out,
    ):
        runs, own = [], script.LVISEval
        script.LVISEval = lambda *args, **kwargs: runs.append(own(*args, **kwargs)) or runs[-1]
        with mock.patch.object(
            sys, "argv", ["", str(gt), str(dt), out, "--dets-per-cat", str(PER_CLASS)]
        ):
            script.main()
        return {
            name: value
            for name, value in runs[0].results.items()
            if name.startswith("AP") and value > -1
        }


def boundary(gt: Path, dt: Path) -> dict[str, float]:
    modules = "boundary_iou.coco_instance_api.coco", "boundary_iou.coco_instance_api.cocoeval"
    with imported("boundary-iou-api", *modules) as [coco, script]:
        truth = coco.COCO(str(gt), get_boundary=True, dilation_ratio=0.02)
        evaluation = finished(
            script.COCOeval(truth, truth.loadRes(str(dt)), "boundary", dilation_ratio=0.02)
        )
        return {
            name: value for name, value in zip(STATS, evaluation.stats, strict=True) if value > -1
        }


def optimal_lrp(gt: Path, dt: Path) -> dict[str, float]:
    from pycocotools import coco, mask

    with imported("LRP-Error", "json"):
        script = {"__package__": "pycocotools", "maskUtils": mask}
        exec((HOME / "LRP-Error/pycocotools/pycocotools/cocoeval.py").read_text(), script)
        truth = coco.COCO(str(gt))
        evaluation = script["COCOeval"](truth, truth.loadRes(json.loads(dt.read_text())), "bbox")
        evaluation.evaluate()
        evaluation.accumulate()
        by_class = evaluation.eval["olrp"][:, 0, -1]
        return {"oLRP": by_class[by_class > -1].mean()}
