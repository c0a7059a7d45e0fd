"""A run: `RunConfig` -> `RunPlan` -> `TaskGraph` -> executor. Start reading at `run.py`."""
