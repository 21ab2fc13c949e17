"""Plumbing with no knowledge of detection."""
