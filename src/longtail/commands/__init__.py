"""The public functions that are not a run: `prepare`, `distill`, `export`, `score`, `align`, `analyze` and `demo`."""
