"""Run a study: several systems and seeds in one run directory, where they share every common task."""

import math
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

from longtail.commands.align import check_gold
from longtail.decoding.families import BUILTIN_FAMILIES
from longtail.errors import require
from longtail.evaluation.metrics import Metric
from longtail.inference.model_directory import STUDIES_DIRECTORY
from longtail.pipeline.executor import execute_graph
from longtail.pipeline.graph import TaskGraph
from longtail.pipeline.plan import RunPlan, check_device
from longtail.pipeline.run import format_estimate, format_task_row, prepare_and_plan
from longtail.pipeline.spec import DIRECTIONS
from longtail.pipeline.store import ArtifactStore
from longtail.pipeline.tasks import build_task_graph, format_label
from longtail.progress import logger, suppress_logging
from longtail.report.table import format_table
from longtail.storage.manifests import write_manifest
from longtail.storage.paths import expand_user_path
from longtail.studies.config import StudyConfig, Trial
from longtail.studies.scores import PlannedTrial, evaluate_study

_GPU_JOB_COUNT, _MAX_SHARED_GPU_WIDTH = 4, 384


def study(path: str | Path, **overrides: Any) -> dict[str, Any]:
    """Train and compare the systems of the TOML file `path`. `overrides` replace keys at its top level.

    Returns the content of `studies/<the file's name>.json` in the run directory or, for a dry run, only the `plan`.
    """
    config = StudyConfig.load(expand_user_path(path), overrides)
    _check_before_training(config)
    with ArtifactStore.open(config.shared.out, config.shared.dry_run) as store:
        trials: list[PlannedTrial] = []
        for name, system in config.systems.items():
            for seed, trial in system.trials.items():
                with suppress_logging(bool(trials)):
                    trials.append(_plan_trial(name, seed, trial, store))
        report: dict[str, Any] = {"source_language": config.shared.src, "target_language": config.shared.tgt}
        report |= {"name": config.name, "plan": _log_plan(trials, store)}
        if config.shared.dry_run:
            return report
        _train_trials(trials, config.options.jobs, store)
        return _write_report(report | evaluate_study(config, trials, store), store.root / STUDIES_DIRECTORY)


def _check_before_training(config: StudyConfig) -> None:
    """Refuse the devices, and the settings of the final evaluation, that would fail later."""
    options, shared = config.options, config.shared
    Metric.create_bleu([[]], shared.tgt, options.tokenizer)
    if options.gold and options.gold_corpus:
        check_gold(options.gold_corpus, options.gold, shared.languages)
    specs = [trial.spec for system in config.systems.values() for trial in system.trials.values()]
    has_translations = any(spec.imported or spec.distillations.keys() & DIRECTIONS for spec in specs)
    require(has_translations or not options.links, "links needs a system that trains on forward or reverse")
    for spec in specs:
        check_device(spec.config)


def _plan_trial(system_name: str, seed: int, trial: Trial, store: ArtifactStore) -> PlannedTrial:
    plan = prepare_and_plan(trial.spec, store)
    graph = build_task_graph(plan, store)
    if trial.role == "baseline":  # planned with its run, for the same initialization and steps, but trained alone
        graph = graph.extract_subgraph(graph.models[trial.role].artifact)
    return PlannedTrial(system_name, seed, trial.role, plan, graph)


def _log_plan(trials: list[PlannedTrial], store: ArtifactStore) -> dict[str, Any]:
    """Log each training and distillation once, and return the report's `plan`."""
    rows, seconds = dict[str, list[str]](), 0.0
    for trial in trials:
        for name, artifact in trial.graph.outputs.items():
            if artifact not in rows:
                task = trial.graph.tasks[artifact]
                rows[artifact] = format_task_row(trial.label if name == trial.role else format_label(name), task, store)
                seconds += 0 if store.is_finished(artifact) else task.seconds
    table = format_table(list(rows.values()), text_columns=2)
    logger.info(f"Plan:\n{table}\nEstimated time, one at a time: {format_estimate(seconds)}")
    store.log_reused(rows)
    return {"steps": len(rows), "seconds_left": None if math.isnan(seconds) else round(seconds, 1)}


def _train_trials(trials: list[PlannedTrial], job_count: int | None, store: ArtifactStore) -> None:
    """Run the tasks that several trials share with all threads, and then the others `job_count` at a time."""
    trial_counts = Counter(artifact for trial in trials for artifact in trial.graph.tasks)
    graph = TaskGraph()
    for trial in trials:
        for task in trial.graph.tasks.values():
            is_shared = trial_counts[task.artifact] > 1
            graph.add(task if is_shared else replace(task, label=f"{trial.label}: {task.label}"))
    shared_tasks = [task for task in graph.tasks.values() if trial_counts[task.artifact] > 1]
    execute_graph(graph, store, [task.artifact for task in shared_tasks if not task.is_intermediate])

    plans = [trial.plan for trial in trials if trial.graph.list_pending(store)]
    job_count = min(len(plans), job_count or _get_default_job_count(plans)) if plans else 1
    if job_count > 1:
        logger.info(f"Training {job_count} at a time")
    execute_graph(graph, store, job_count=job_count)


def _get_default_job_count(plans: list[RunPlan]) -> int:
    """A model on each core is faster than cores that share one. A GPU's memory holds several only if they are small."""
    from longtail.models.hardware import Hardware

    if any(plan.spec.family not in BUILTIN_FAMILIES for plan in plans):
        return 1  # a worker process knows a family only if a plugin registers it
    hardware = Hardware.choose(plans[0].spec.config.device)
    if not hardware.is_gpu:
        return hardware.threads
    model_plans = [plan.student or plan.teacher for plan in plans]
    are_small = all(model and model.shape.width <= _MAX_SHARED_GPU_WIDTH for model in model_plans)
    return _GPU_JOB_COUNT if are_small else 1


def _write_report(report: dict[str, Any], output_directory: Path) -> dict[str, Any]:
    from longtail.report.page import write_page

    output_directory.mkdir(exist_ok=True)
    page_path = output_directory / f"{report['name']}.html"
    write_page(page_path, report, "study.html")
    write_manifest(output_directory / f"{report['name']}.json", report)
    logger.info(f"Report: {page_path}")
    return report
