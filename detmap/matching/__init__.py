"""From columns to true-positive flags."""
