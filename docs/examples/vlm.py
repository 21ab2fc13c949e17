"""Score the text that a vision-language model wrote for each image.

    python docs/examples/vlm.py GROUND_TRUTH ANSWERS

ANSWERS is JSON: for each file name, Gemini's text and the image's width and height.
"""

import json
import sys
from pathlib import Path

import supervision as sv

import detmap

ground_truth, answers = sys.argv[1:]
found = {
    name: sv.Detections.from_vlm(
        sv.VLM.GOOGLE_GEMINI_2_0, answer["text"], resolution_wh=(answer["width"], answer["height"])
    )
    for name, answer in json.loads(Path(answers).read_text()).items()
}
result = detmap.evaluate(ground_truth, found, no_scores=True, count_unknown_classes=True)
print(result)
