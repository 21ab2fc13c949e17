"""PyTorch: gathering over torch.distributed, and a stand-in for torchmetrics' class."""

from detmap.torch.gathering import gather
from detmap.torch.metric import MeanAveragePrecision

__all__ = ["MeanAveragePrecision", "gather"]
