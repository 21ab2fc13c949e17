"""A module per geometry. Each checks and measures the shapes of some `Records`."""
