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
    (
        "import click and detmap",
        ["detmap.cli", "detmap.evaluation.evaluate", "detmap.kernels.native"],
    ),
]:
    list(map(import_module, modules))
    done(stage)
for kernel in sys.modules["detmap.kernels.jit"].IMPORTED:
    kernel.load()
done("load the kernels")
from detmap.evaluation.basis import Basis  # noqa: E402
from detmap.evaluation.scored import finished  # noqa: E402
from detmap.evaluation.sources import ReadInput  # noqa: E402
from detmap.io.load import load  # noqa: E402
from detmap.io.options import InputOptions  # noqa: E402
from detmap.matching.matcher import find_matches  # noqa: E402
from detmap.scoring.accumulate import Accumulated  # noqa: E402

options = InputOptions()
loaded = load(*sys.argv[1:], options)
done("read, check and join")
matches = find_matches(loaded.truths, loaded.detections, options.protocol)
done("match")
basis = Basis(ReadInput(loaded.written, None), options.protocol, matches, loaded.remarks)
finished(basis, Accumulated.of(matches), None, None)
done("rank and score")
print(json.dumps(seconds))
