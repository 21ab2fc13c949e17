"""A module per format. Each gives `Records`."""
