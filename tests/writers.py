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
            name: [row[key] for row in mine] for name, key in columns.items()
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

    # Detections.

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
