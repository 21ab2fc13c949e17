"""Train a tiny network to box a bright square, and score it after each epoch."""

import torch
from torch import nn

import detmap

SIDE = 32


def make_batch(size: int) -> tuple[torch.Tensor, torch.Tensor]:
    corner = torch.randint(0, SIDE - 14, (size, 2))
    boxes = torch.cat([corner, corner + torch.randint(8, 14, (size, 2))], dim=1)
    images = torch.randn(size, SIDE, SIDE) * 0.1
    for image, (left, top, right, bottom) in zip(images, boxes, strict=True):
        image[top:bottom, left:right] += 1
    return images, boxes.float()


torch.manual_seed(0)
model = nn.Sequential(
    nn.Flatten(), nn.Linear(SIDE**2, 128), nn.ReLU(), nn.Linear(128, 4), nn.Sigmoid()
)
optimizer = torch.optim.Adam(model.parameters(), 1e-3)
validation = [make_batch(16) for _ in range(8)]
evaluator = detmap.Evaluator(protocol="coco", box_format="cxcywh", names=["square"])


def centred(boxes: torch.Tensor) -> torch.Tensor:
    return torch.cat([(boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]], dim=1)


for epoch in range(1, 6):
    for images, boxes in (make_batch(32) for _ in range(20 * epoch)):
        optimizer.zero_grad()
        nn.functional.l1_loss(model(images) * SIDE, centred(boxes)).backward()
        optimizer.step()

    with torch.no_grad():
        for images, boxes in validation:
            preds = [
                {"boxes": box[None], "scores": [1.0], "labels": [0]} for box in model(images) * SIDE
            ]
            targets = [{"boxes": box[None], "labels": [0]} for box in centred(boxes)]
            evaluator.update(preds, targets)
    # With several processes: detmap.torch.gather(evaluator).compute()
    print(f"epoch {epoch}: AP {evaluator.compute().metrics['AP']:.3f}")
    evaluator.reset()
