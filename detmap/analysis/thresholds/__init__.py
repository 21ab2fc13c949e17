"""Choosing the confidence to deploy at."""
