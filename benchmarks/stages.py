"""Where the time of one new process goes. internal.py runs this: stages.py GT DT"""

import gc
import json
import sys
import time
from importlib import import_module

gc.set_threshold(200_000)  # as the command does
seconds, last = {}, time.perf_counter()


def done(stage: str) -> None:
    global last
    seconds[stage], last = time.perf_counter() - last, time.perf_counter()


for stage, modules in [
    ("import NumPy", ["numpy"]),
    ("import click and detmap", ["detmap.cli", "detmap.api.evaluate", "detmap.kernels.native"]),
]:
    list(map(import_module, modules))
    done(stage)
for kernel in sys.modules["detmap.kernels.jit"].IMPORTED:
    kernel.load()
done("load the kernels")
engine = sys.modules["detmap.api.evaluate"]
[loaded] = engine.load_each(sys.argv[1], sys.argv[2:], engine.InputOptions())
done("read, check and join")
matches = engine.find_matches(loaded.truths, loaded.detections, engine.get_protocol("coco"))
done("match")
engine.checked_result(loaded, matches)
done("rank and score")
print(json.dumps(seconds))
