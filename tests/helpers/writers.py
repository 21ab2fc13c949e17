"""One small data set, written in each format. `truth` and `results` are COCO's."""

import io
import json

from PIL import Image


def corners(row):
    x, y, w, h = row["bbox"]
    return [x, y, x + w, y + h]


def fractions(row, image):
    x, y, w, h = row["bbox"]
    return [
        (x + w / 2) / image["width"],
        (y + h / 2) / image["height"],
        w / image["width"],
        h / image["height"],
    ]


def line(*cells, separator=" "):
    return separator.join(map(str, cells)) + "\n"


def per_image(truth, results):
    """A prediction and a target per image, as a training loop has them, with xywh boxes."""

    def entry(image, rows, **keys):
        mine = [row for row in rows if row["image_id"] == image]
        columns = keys | {"boxes": "bbox", "labels": "category_id"}
        return {"image_id": image} | {
            name: [row.get(key) for row in mine] for name, key in columns.items()
        }

    return [
        (
            entry(image["id"], results, scores="score"),
            entry(image["id"], truth["annotations"], area="area", iscrowd="iscrowd"),
        )
        for image in truth["images"]
    ]


class Writer:
    def __init__(self, truth, results, save):
        self.truth, self.results, self.save = truth, results, save
        self.images = {image["id"]: image for image in truth["images"]}
        self.names = {category["id"]: category["name"] for category in truth["categories"]}

    def name(self, row):
        return self.names[row["category_id"]]

    def image(self, row):
        return self.images[row["image_id"]]

    def per_image(self, folder, suffix, rows, write, keep_empty=True):
        for image in self.images.values():
            mine = [row for row in rows if row["image_id"] == image["id"]]
            if mine or keep_empty:
                path = self.save(f"{folder}/{image['file_name'][:-4]}{suffix}", write(image, mine))
        return path.parent

    def pictures(self, folder):
        """Every third is stored on its side, with an EXIF tag that turns it upright."""

        def picture(image, _):
            data, exif, size = io.BytesIO(), Image.Exif(), (image["width"], image["height"])
            exif[0x0112] = 6 if image["id"] % 3 == 0 else 1
            Image.new("L", size[::-1] if image["id"] % 3 == 0 else size).save(
                data, "JPEG", exif=exif
            )
            return data.getvalue()

        return self.per_image(folder, ".jpg", [], picture)

    def lines(self, folder, rows, cells, **options):
        return self.per_image(
            folder,
            ".txt",
            rows,
            lambda image, mine: "".join(line(*cells(row)) for row in mine),
            **options,
        )

    def names_file(self):
        return self.save("names.txt", "\n".join(self.names.values()))

    # Ground truth. Each returns the path and the options that it needs.

    def gt_coco(self):
        return self.save("gt.json", self.truth), {}

    def gt_yolo_labels(self):
        self.pictures("set/images/val")
        cells = lambda row: [row["category_id"] - 1, *fractions(row, self.image(row))]  # noqa: E731
        return self.lines("set/labels/val", self.truth["annotations"], cells, keep_empty=False), {
            "names": self.names_file()
        }

    def gt_yolo(self):
        self.gt_yolo_labels()
        return self.save(
            "set/data.yaml",
            f"path: /moved/away\nval: images/val\nnames: {json.dumps(list(self.names.values()))}\n",
        ), {}

    def gt_text(self):
        folder = self.lines(
            "gt", self.truth["annotations"], lambda row: [self.name(row), *row["bbox"]]
        )
        return folder, {"gt_box_format": "xywh", "images": self.pictures("pictures")}

    def gt_voc(self):
        def document(image, rows):
            box = "<bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox>".format
            part = f"<part><name>hand</name>{box(1, 1, 9, 9)}</part>"
            objects = "".join(
                f"<object><name>{self.name(row)}</name>{part}"
                f"<difficult>{row.get('difficult', 0)}</difficult>{box(*corners(row))}</object>\n"
                for row in rows
            )
            size = f"<size><width>{image['width']}</width><height>{image['height']}</height></size>"
            return f"<annotation><filename>stale.jpg</filename>{size}\n{objects}</annotation>"

        return self.per_image(
            "voc/Annotations", ".xml", self.truth["annotations"], document
        ).parent, {}

    def gt_cvat(self):
        body = ""
        for image in self.images.values():
            body += (
                '<image id="{id}" name="{file_name}" width="{width}" height="{height}">\n'.format(
                    **image
                )
            )
            for row in self.truth["annotations"]:
                if row["image_id"] == image["id"]:
                    body += '<box label="{}" xtl="{}" ytl="{}" xbr="{}" ybr="{}"/>\n'.format(
                        self.name(row), *corners(row)
                    )
            body += "</image>\n"
        return self.save(
            "annotations.xml", f"<annotations><version>1.1</version>\n{body}</annotations>"
        ), {}

    def gt_labelme(self):
        def document(image, rows):
            shapes = [
                {
                    "label": self.name(r),
                    "shape_type": "rectangle",
                    "points": [corners(r)[2:], corners(r)[:2]],
                }
                for r in rows
            ]
            return {
                "shapes": shapes,
                "imagePath": f"..\\{image['file_name']}",
                "imageWidth": image["width"],
                "imageHeight": image["height"],
            }

        return self.per_image("labelme", ".json", self.truth["annotations"], document), {}

    def gt_csv(self):
        rows = [
            [self.image(row)["file_name"], 1280, 720, self.name(row), *corners(row)]
            for row in self.truth["annotations"]
        ]
        listed = {row[0] for row in rows}
        rows += [
            [i["file_name"], 1280, 720, *[""] * 5]
            for i in self.images.values()
            if i["file_name"] not in listed
        ]
        text = "filename,width,height,class,xmin,ymin,xmax,ymax\n" + "".join(
            line(*row, separator=",") for row in rows
        )
        return self.save("gt.csv", text), {}

    def kitti(self, folder, rows):
        def cells(row):
            score = [row["score"]] if "score" in row else []
            pose = [1.5, 1.6, 3.9, -1, 1.7, 20, 0.1]
            return [self.name(row).replace(" ", "_"), 0.0, 0, -10, *corners(row), *pose, *score]

        return self.lines(folder, rows, cells), {}

    def visdrone(self, folder, rows):
        def text(_, mine):
            cells = ([*r["bbox"], r.get("score", 1), r["category_id"], 0, 1] for r in mine)
            return "".join(line(*row, separator=",") for row in cells)

        return self.per_image(folder, ".txt", rows, text), {}

    def mot(self, path, rows):
        def cells(track, row):
            rest = [row.get("score", 1), row["category_id"], 1]
            return [row["image_id"], -1 if "score" in row else track, *row["bbox"], *rest]

        text = "".join(line(*cells(*pair), separator=",") for pair in enumerate(rows, start=1))
        return self.save(path, text), {}

    def tasks(self, path, kind, rows):
        def region(row, image):
            sizes = [image["width"], image["height"]] * 2
            percent = [100 * side / size for side, size in zip(row["bbox"], sizes, strict=True)]
            value = dict(zip(["x", "y", "width", "height"], percent, strict=True))
            return {
                "original_width": image["width"],
                "original_height": image["height"],
                "value": value | {"rotation": 0, "rectanglelabels": [self.name(row)]},
            } | ({"score": row["score"]} if "score" in row else {})

        tasks = [
            {
                "data": {"image": f"/data/upload/3/0a1b2c3d-{image['file_name']}"},
                kind: [{"result": [region(r, image) for r in rows if r["image_id"] == key]}],
            }
            for key, image in self.images.items()
        ]
        return self.save(path, tasks), {}

    def gt_kitti(self):
        return self.kitti("kitti/label_2", self.truth["annotations"])

    def gt_visdrone(self):
        return self.visdrone("visdrone/annotations", self.truth["annotations"])[0], {
            "names": self.names
        }

    def gt_mot(self):
        self.save("mot/seqinfo.ini", f"[Sequence]\nseqLength={len(self.images)}\n")
        return self.mot("mot/gt/gt.txt", self.truth["annotations"])

    def gt_labelstudio(self):
        return self.tasks("labelstudio.json", "annotations", self.truth["annotations"])

    def gt_huggingface(self):
        import pyarrow as pa
        from pyarrow import parquet

        rows = [
            {
                "image_id": target["image_id"],
                "objects": {"bbox": target["boxes"], "category": target["labels"]},
            }
            for _, target in per_image(self.truth, [])
        ]
        labels = {"_type": "ClassLabel", "names": ["background", *self.names.values()]}
        features = {"info": {"features": {"objects": {"feature": {"category": labels}}}}}
        table = pa.Table.from_pylist(rows, metadata={"huggingface": json.dumps(features)})
        parquet.write_table(table, path := self.save("huggingface.parquet", b""))
        return path, {}

    # Detections.

    def dt_coco(self):
        return self.save("dt.json", self.results), {}

    def dt_kitti(self):
        return self.kitti("kitti/results", self.results)

    def dt_visdrone(self):
        return self.visdrone("visdrone/results", self.results)[0], {"names": self.names}

    def dt_mot(self):
        return self.mot("mot/det/det.txt", self.results)

    def dt_labelstudio(self):
        return self.tasks("labelstudio-predictions.json", "predictions", self.results)

    def dt_darknet(self):
        def entry(row):
            sides = zip(
                ["center_x", "center_y", "width", "height"],
                fractions(row, self.image(row)),
                strict=True,
            )
            label = {"class_id": row["category_id"] - 1, "name": self.name(row)}
            return label | {"relative_coordinates": dict(sides), "confidence": row["score"]}

        frames = [
            {
                "frame_id": key,
                "filename": f"data/obj/{image['file_name']}",
                "objects": [entry(row) for row in self.results if row["image_id"] == key],
            }
            for key, image in self.images.items()
        ]
        return self.save("darknet.json", frames), {}

    def dt_kaggle(self):
        text = "image_id,PredictionString\n"
        for key, image in self.images.items():
            mine = [row for row in self.results if row["image_id"] == key]
            words = [word for r in mine for word in (r["category_id"], r["score"], *corners(r))]
            text += f"{image['file_name'][:-4]},{line(*words)}"
        return self.save("submission.csv", text), {}

    def dt_dataset(self):
        """With ids of its own, for images and for classes."""
        renumbered = {
            "images": [image | {"id": 41 - image["id"]} for image in self.images.values()],
            "categories": [{"id": 6 - key, "name": name} for key, name in self.names.items()],
            "annotations": [
                row | {"image_id": 41 - row["image_id"], "category_id": 6 - row["category_id"]}
                for row in self.results
            ],
        }
        return self.save("dataset.json", renumbered), {}

    def dt_yolo(self):
        cells = lambda row: [row["category_id"] - 1, *fractions(row, self.image(row)), row["score"]]  # noqa: E731
        return self.lines("run/labels", self.results, cells, keep_empty=False).parent, {
            "names": self.names_file()
        }

    def dt_text(self):
        folder = self.lines(
            "dt", self.results, lambda row: [self.name(row), row["score"], *corners(row)]
        )
        return folder, {"box_format": "xyxy"}

    def dt_text_fractions(self):
        cells = lambda row: [row["category_id"] - 1, row["score"], *fractions(row, self.image(row))]  # noqa: E731
        return self.lines("dt", self.results, cells), {
            "box_format": "cxcywh",
            "normalized": True,
            "names": self.names_file(),
        }

    def dt_devkit(self):
        for name in self.names.values():
            rows = [row for row in self.results if self.name(row) == name]
            text = "".join(
                line(self.image(row)["file_name"][:-4], row["score"], *corners(row)) for row in rows
            )
            path = self.save(f"results/comp4_det_test_{name.replace(' ', '_')}.txt", text)
        return path.parent, {}

    def dt_columns(self):
        columns = {
            "Image": [self.image(row)["file_name"] for row in self.results],
            "Label": list(map(self.name, self.results)),
        }
        columns |= {
            side: [row["bbox"][at] for row in self.results]
            for at, side in enumerate(["X", "Y", "Width", "Height"])
        }
        return columns | {"Confidence": [row["score"] for row in self.results]}

    def dt_tsv(self):
        columns = self.dt_columns()
        return self.save(
            "dt.tsv",
            "".join(
                line(*row, separator="\t")
                for row in [columns, *zip(*columns.values(), strict=True)]
            ),
        ), {}

    def dt_parquet(self):
        import pyarrow as pa
        from pyarrow import parquet

        parquet.write_table(pa.table(self.dt_columns()), path := self.save("dt.parquet", b""))
        return path, {}
