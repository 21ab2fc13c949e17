"""Check each benchmark's protocol against the benchmark's own script, on made-up data full of its traps.

Fetches the scripts from GitHub. Needs Octave, SWIG and a C++ compiler.
"""

from __future__ import annotations

import argparse
import json
import shutil
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

from borrowed import harness

LIBRARIES = "pycocotools==2.0.11 lvis==0.5.3 scipy shapely cython tqdm matplotlib"
GOLDEN = harness.HERE.parent / "fixtures/benchmarks"
TOLERANCE = 1e-9


def cases() -> dict[str, tuple[Any, Any, str, dict[str, Any]]]:
    """Each with its maker of data, its script, and detmap's protocol and rules."""
    from references import scenes, scripts

    names = "kaist", "citypersons", "crowdhuman", "widerface", "dota", "visdrone", "crowdpose"
    own = {name: (getattr(scenes, name), getattr(scripts, name), name, {}) for name in names}
    fixed = {"geometry": "segm", "max_per_class": scripts.PER_CLASS}
    return own | {
        "lvis-fixed": (scenes.masks, scripts.lvis_fixed, "lvis-fixed", fixed),
        "boundary IoU": (
            scenes.masks,
            scripts.boundary,
            "coco",
            {"geometry": "segm", "mask_overlap": "boundary"},
        ),
        "oLRP": (scenes.masks, scripts.optimal_lrp, "coco", {"metrics": ["oLRP"]}),
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="the cases to run; by default all")
    parser.add_argument("--seeds", type=int, default=8)
    parser.add_argument("--no-install", action="store_true", help="use this environment as it is")
    parser.add_argument(
        "--publish", action="store_true", help="write the docs' table and the golden values"
    )
    args = parser.parse_args()
    if not args.no_install:
        harness.rerun_in_environment("references-env", LIBRARIES.split())
    import numpy as np
    from references import scripts

    import detmap

    scripts.prepare()
    warnings.simplefilter("ignore")
    rows, golden, worst = (
        ["| Protocol | Figures compared | Largest difference |", "| --- " * 3 + "|"],
        {},
        0.0,
    )
    for name, (make, run, protocol, rules) in cases().items():
        if name not in (args.names or [name]):
            continue
        differences = []
        for seed in range(args.seeds):
            with tempfile.TemporaryDirectory() as folder:
                files = make(Path(folder), np.random.default_rng(seed), 120 if seed % 2 else 28)
                expected = {key: float(value) for key, value in run(*files).items()}
                result = detmap.evaluate(
                    *files, protocol=detmap.get_protocol(protocol).replace(**rules)
                )
                differences += [abs(result.metrics[key] - value) for key, value in expected.items()]
                if args.publish and not seed:
                    shutil.rmtree(kept := GOLDEN / make.__name__, ignore_errors=True)
                    shutil.copytree(folder, kept)
                    paths = [f"{kept.name}/{file.name}" for file in files]
                    golden[name] = {
                        "files": paths,
                        "protocol": protocol,
                        "rules": rules,
                        "metrics": expected,
                    }
        rows.append(f"| {name} | {len(differences)} | {np.max(differences):.0g} |")
        print(rows[-1], flush=True)
        worst = np.max([worst, *differences])
    if args.publish:
        harness.publish("docs/benchmarks.md", "references", "\n".join(rows))
        (GOLDEN / "golden.json").write_text(json.dumps(golden, indent=1) + "\n")
    return int(not worst <= TOLERANCE)


if __name__ == "__main__":
    sys.exit(main())
