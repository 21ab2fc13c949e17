"""Questions asked of the engine: why numbers differ, and what to do next."""
