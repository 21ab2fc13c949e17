"""For Hugging Face's transformers: the Trainer's `compute_metrics`, and labels without padding."""

from detmap.huggingface.labels import unpadded
from detmap.huggingface.metrics import ComputeMetrics

__all__ = ["ComputeMetrics", "unpadded"]
