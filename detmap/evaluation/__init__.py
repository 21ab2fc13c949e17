"""The entry points that score, and the pipeline under them."""
