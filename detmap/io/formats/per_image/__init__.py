"""The JSON formats that have an entry per image."""
