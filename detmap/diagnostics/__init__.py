"""Warnings about valid input that looks like a mistake."""
