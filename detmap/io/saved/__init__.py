"""The small files that detmap saves and reads back. They import pydantic, which is slow."""
