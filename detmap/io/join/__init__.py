"""Finding each detection's image and class in the ground truth."""
