"""A run from end to end: prepare the data, plan, execute the task graph, evaluate and report."""

import math
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from longtail.errors import require
from longtail.inference.model_directory import REPORT_FILE, REPORT_PAGE, read_model_info
from longtail.pipeline import defaults
from longtail.pipeline.config import RunConfig
from longtail.pipeline.data import prepare_corpus
from longtail.pipeline.evaluation import create_teacher_validation_task, evaluate_run, read_teacher_scores
from longtail.pipeline.executor import execute_graph
from longtail.pipeline.graph import Task, TaskGraph
from longtail.pipeline.plan import ModelPlan, RunPlan, check_device, plan_run
from longtail.pipeline.spec import FORWARD, RunSpec
from longtail.pipeline.store import ArtifactStore
from longtail.pipeline.tasks import build_task_graph, format_label
from longtail.pipeline.teachers import prepare_teachers
from longtail.progress import format_duration, logger
from longtail.report.curves import read_curve
from longtail.report.table import format_table
from longtail.report.verdict import format_verdict
from longtail.storage.manifests import read_manifest, write_manifest
from longtail.storage.schema import to_dict
from longtail.teachers import distill
from longtail.training.distributed import SINGLE_PROCESS, init_distributed
from longtail.training.settings import SUMMARY_FILE


def run(config: RunConfig) -> dict[str, Any]:
    """Train the teachers, distil the corpus, and train, export and score the student that `config` describes.

    Returns the content of `report.json` or, for a dry run, what is known before training. Under `torchrun` every rank
    calls this, and all but the first get an empty dict.
    """
    return _run(RunSpec(config, has_student=True))


def train(config: RunConfig) -> dict[str, Any]:
    """Train one model for `config.steps` on the real pairs: a new autoregressive one, or `config.init` fine-tuned.

    Returns what `run` does.
    """
    return _run(RunSpec(config.for_single_model(), has_student=False))


def prepare_and_plan(spec: RunSpec, store: ArtifactStore) -> RunPlan:
    """Prepare the corpus and the supplied teachers of `spec` in `store`, and return the plan that follows from them."""
    data = prepare_corpus(spec, store)
    return plan_run(spec, data, prepare_teachers(spec, data, store), store)


def _run(spec: RunSpec) -> dict[str, Any]:
    config = spec.config
    check_device(config)
    with init_distributed(config.device) as distributed, ExitStack() as stack:
        if config.dry_run and not distributed.is_main_process:
            return {}
        with (SINGLE_PROCESS if config.dry_run else distributed).main_process_first():
            store = stack.enter_context(ArtifactStore.open(config.out, config.dry_run, distributed))
            _check_no_student_is_replaced(spec, store.root)
            plan = prepare_and_plan(spec, store)
            graph = build_task_graph(plan, store)
        report: dict[str, Any] = _describe_inputs(plan) | {"plan": _log_plan(plan, graph, store)}
        if config.dry_run:
            return report
        execute_graph(graph, store)
        if not distributed.is_main_process:
            return {}
        _describe_models(report, plan, graph, store)
        report |= evaluate_run(graph, plan.data, config, store)
        return _write_report({"verdict": format_verdict(report["tests"], names_are_roles=True)} | report, store.root)


def _check_no_student_is_replaced(spec: RunSpec, root: Path) -> None:
    if not spec.has_student and (root / REPORT_FILE).exists():
        earlier_models = read_manifest(root / REPORT_FILE).get("models", {})
        require("student" not in earlier_models, f"{root} holds the student of a run; choose another --out")


def format_task_row(label: str, task: Task, store: ArtifactStore) -> list[str]:
    """Return the printed plan's row for `task`: `label`, its description, and its duration or "done"."""
    if store.is_finished(task.artifact):
        return ["  " + label, task.description, "done"]
    return ["  " + label, task.description, "?" if math.isnan(task.seconds) else format_duration(task.seconds)]


def format_estimate(seconds: float) -> str:
    """Return the estimated duration `seconds`, or for NaN the reason why it is unknown."""
    if math.isnan(seconds):
        return "unknown; a dry run times neither an absent device nor, without --time, a supplied teacher"
    return format_duration(seconds)


def _log_plan(plan: RunPlan, graph: TaskGraph, store: ArtifactStore) -> dict[str, Any]:
    """Log the plan, and return the report's `plan`."""
    config, vocabulary_size = plan.spec.config, len(plan.data.training.vocabulary)
    model_plans: dict[str, ModelPlan] = {
        role: plan.student for role in ("baseline", "student") if plan.student and role in graph.models
    }
    test_tokens = plan.test_sentence_count * plan.sentence_tokens
    scoring_seconds = sum(model_plan.token_seconds for model_plan in model_plans.values()) * test_tokens
    if FORWARD.role in graph.models:
        scoring_seconds += plan.estimate_decoding_seconds(FORWARD, plan.test_sentence_count)
    teacher_plan = plan.teacher if FORWARD in plan.spec.trained_teachers else None
    fine_tuning = None if plan.spec.has_student else plan.fine_tunings.get(FORWARD)
    if isinstance(single_plan := teacher_plan or fine_tuning, ModelPlan):
        model_plans = {FORWARD.role: single_plan} | model_plans

    logger.info(f"Plan ({vocabulary_size:,} subwords; made for {next(iter(model_plans.values())).hardware}):")
    rows = [
        format_task_row(format_label(name), graph.tasks[artifact], store) for name, artifact in graph.outputs.items()
    ]
    logger.info(format_table(rows, text_columns=2))
    logger.info(_format_settings(plan))
    store.log_reused(graph.tasks)
    pending = graph.list_pending(store)
    if untimed_labels := [task.label for task in pending if task.artifact not in graph.outputs.values()]:
        logger.info(f"Not in the estimate: {', '.join(untimed_labels)}")
    if any(task.artifact in graph.outputs.values() for task in pending):
        logger.info(f"Estimated time: {format_estimate(sum(task.seconds for task in pending) + scoring_seconds)}")
    else:
        logger.info("Every training and distillation is done.")
    seconds = sum(task.seconds for task in graph.tasks.values()) + scoring_seconds
    if config.time_budget_seconds and seconds > config.time_budget_seconds:
        logger.warning(f"That is more than --time {config.time}: steps that were given, or planned earlier, are kept.")
    return {
        "vocabulary_size": vocabulary_size,
        "estimated_seconds": None if math.isnan(seconds) else round(seconds, 1),
        **{
            role: {"family": model.family, "preset": model.preset, "shape": to_dict(model.shape), "steps": model.steps}
            for role, model in model_plans.items()
        },
    }


def _format_settings(plan: RunPlan) -> str:
    """Return a table of each model's hyperparameters. An epoch is as many target tokens as Raw has."""
    config = plan.spec.config
    teacher_dropouts, student_dropouts = config.get_dropouts("teacher"), config.get_dropouts("student")
    models = [
        (f"adapted {format_label(teacher_id.role)}", model, teacher_dropouts)
        for teacher_id, model in plan.fine_tunings.items()
    ]
    for label, model_plan, dropouts in (
        ("teacher", plan.teacher, teacher_dropouts),
        ("prior model", plan.prior_model, [None]),
        ("student", plan.student, student_dropouts),
    ):
        if model_plan:
            models.append((label, model_plan, list(dropouts)))

    corpus_tokens = round(plan.data.corpus.size * plan.sentence_tokens)
    rows = [["  model", "parameters", "batch tokens", "learning rate", "dropout", "epochs"]]
    for label, model, dropout_rates in models:
        settings, parameters, dropout = model.settings, "-", "-"
        if isinstance(model, ModelPlan):  # a Hugging Face model has its own size and dropout
            parameters = f"{model.parameter_count / 1e6:.2f}M" if model.parameter_count else "-"
            dropout = "/".join(f"{settings.dropout if rate is None else rate:g}" for rate in dropout_rates)
        step_tokens = defaults.count_step_tokens(settings.batch_tokens, settings.accumulate, corpus_tokens)
        batch_tokens, epochs = settings.batch_tokens * settings.accumulate, model.steps * step_tokens / corpus_tokens
        learning_rate = f"{settings.learning_rate:.3g}"
        rows.append(["  " + label, parameters, f"{batch_tokens:,}", learning_rate, dropout, f"{epochs:.1f}"])
    return format_table(rows, text_columns=1)


def _describe_inputs(plan: RunPlan) -> dict[str, Any]:
    config, data = plan.spec.config, plan.data
    return {
        "source_language": config.src,
        "target_language": config.tgt,
        "corpus": data.corpus.counts,
        "tokenized": data.corpus.tokenized,
        "monolingual": {key.get_languages(config)[0]: text.counts for key, text in data.monolingual.items()},
        "supplied": {
            teacher_id.role: {"name": teacher.label, "valid": teacher.scores}
            for teacher_id, teacher in plan.supplied.models.items()
        },
    }


def _describe_models(report: dict[str, Any], plan: RunPlan, graph: TaskGraph, store: ArtifactStore) -> None:
    """Add to `report` the results of the finished `graph`."""
    for teacher_id in plan.supplied.models:
        entry, model = report["supplied"][teacher_id.role], graph.models[teacher_id.role]
        if teacher_id in plan.fine_tunings:
            direction = plan.data.get_direction(teacher_id)
            validation = create_teacher_validation_task("", model, direction, plan.spec.config.device, store)
            entry["adapted_valid"] = read_teacher_scores(store.get_path(validation.artifact), direction)
        entry["folder"] = model.artifact

    models = {role: model.artifact for role, model in graph.models.items() if model.is_native}
    for artifact in models.values():
        read_model_info(store.get_path(artifact))  # a model that was damaged since is refused, not reported
    directories = {name: store.get_path(artifact) for name, artifact in graph.outputs.items()}
    summary_paths = {name: directory / SUMMARY_FILE for name, directory in directories.items()}
    report["models"] = models
    report["training"] = {name: read_manifest(path) for name, path in summary_paths.items() if path.exists()}
    report["curves"] = {name: read_curve(path) for name, path in directories.items() if name in (*models, "pretrained")}
    report["distilled"] = {
        name: {"folder": artifact, **read_manifest(store.get_path(artifact) / distill.MANIFEST)["counts"]}
        for name, artifact in graph.corpora.items()
    }


def _write_report(report: dict[str, Any], root: Path) -> dict[str, Any]:
    """The page is written first, so that a kill cannot leave an old one beside a new `report.json`."""
    page_path, report_path = root / REPORT_PAGE, root / REPORT_FILE
    if not page_path.exists() or not report_path.exists() or read_manifest(report_path) != report:
        from longtail.report.page import write_page

        write_page(page_path, report)
        write_manifest(report_path, report)
    logger.info(f"Report: {page_path}")
    return report
