"""The file formats. Each module has `recognises(source)` and `read(source)`, which gives `Records`."""

from __future__ import annotations

from importlib import import_module
from typing import Any, NamedTuple


class Format(NamedTuple):
    """The forms that it comes in: a syntax, with a slash for a folder, or a data frame."""

    name: str
    ground_truth: str = ""
    detections: str = ""
    module: str = ""  # if that is not its name

    def forms(self, role: str) -> list[str]:
        return (self.detections if role == "detection" else self.ground_truth).split()

    @property
    def reader(self) -> Any:
        """Imported only now, so that a run pays for no format that comes after its own."""
        return import_module(f"{__name__}.{self.module or self.name}")


# They are asked in this order. If none recognises a source, the first of its form says what is wrong.
FORMATS = [
    Format("coco", "json", "json"),
    Format("labelme", "json json/"),
    Format("roboflow", detections="json json/", module="per_image.roboflow"),
    Format("labelstudio", "json", "json"),
    Format("darknet", detections="json"),
    Format("bdd100k", "json json/", "json json/", module="per_image.bdd100k"),
    Format("createml", "json json/", "json json/", module="per_image.createml"),
    Format("fiftyone", "json", "json", module="per_image.fiftyone"),
    Format("megadetector", detections="json", module="per_image.megadetector"),
    Format("sagemaker", "json", "json", module="per_image.sagemaker"),
    Format("odgt", "json", "json", "benchmarks.odgt"),
    Format("matlab", "mat mat/", module="benchmarks.matlab"),
    Format("voc", "xml xml/"),
    Format("cvat", "xml xml/"),
    Format("nwpu", "text", "text", "benchmarks.nwpu"),
    Format("voc", detections="text text/", module="devkit"),
    Format("widerface", "text", "text/", "benchmarks.widerface"),
    Format("kaist", detections="text", module="benchmarks.kaist"),
    Format("dota", "text/", "text text/"),
    Format("kitti", "text/", "text/"),
    Format("visdrone", "text text/", "text text/", "videos.visdrone"),
    Format("mot", "text text/", "text text/", "videos.mot"),
    Format("yolo", "yaml text/", "text/"),
    Format("text", "text/", "text/"),
    Format("kaggle", detections="text frame"),
    Format("huggingface", "parquet parquet/ json frame", "parquet parquet/ json frame"),
    Format("table", "text parquet parquet/ json frame", "text parquet parquet/ json frame"),
]
ALIASES = {
    "label-studio": "labelstudio",
    "scalabel": "bdd100k",
    "hf": "huggingface",
    "json": "coco",
    "jsonl": "coco",
    "txt": "text",
}
ALIASES |= dict.fromkeys(["csv", "tsv", "parquet"], "table")


def names_for(role: str) -> list[str]:
    return [format.name for format in FORMATS if format.forms(role)]
