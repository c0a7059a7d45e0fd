"""Each family's search, in NumPy, over any engine's network."""
