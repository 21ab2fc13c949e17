"""Scoring on a Dask cluster, so that no process holds all the detections."""

from detmap.errors import import_extra

import_extra("distributed", "dask")
import_extra("dask.dataframe", "dask")

from detmap.dask.graph import evaluate  # noqa: E402

__all__ = ["evaluate"]
