"""Scoring on a Dask cluster, so that no process holds all the shapes."""

from detmap.errors import import_extra

import_extra("distributed", "dask")

from detmap.dask.cluster import evaluate  # noqa: E402

__all__ = ["evaluate"]
