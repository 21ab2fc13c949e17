"""How much two shapes overlap. A geometry yields `Pairs`; it knows nothing of matching."""
