"""Score a study's systems. Those of one direction and one training corpus share a table."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from longtail.commands.align import align
from longtail.corpus.units import Pair
from longtail.decoding.families import TEACHER_FAMILY
from longtail.evaluation.comparison import ScoringOptions
from longtail.evaluation.seeds import compare_seeds, summarise_seeds
from longtail.inference.model_directory import has_weights, read_model_info
from longtail.pipeline.evaluation import analyze_corpora, create_comparison, translate_pairs
from longtail.pipeline.graph import ModelArtifact, TaskGraph
from longtail.pipeline.plan import RunPlan
from longtail.pipeline.spec import DIRECTIONS, FORWARD, REVERSE
from longtail.pipeline.store import ArtifactStore
from longtail.studies.config import StudyConfig
from longtail.text.lines import read_lines


@dataclass(frozen=True)
class PlannedTrial:
    """One seed of one system: the model in `role` of the run that `plan` and `graph` describe."""

    system_name: str
    seed: int
    role: str
    plan: RunPlan
    graph: TaskGraph

    @property
    def label(self) -> str:
        """Its name in messages."""
        return f"{self.system_name}, seed {self.seed}"


def evaluate_study(config: StudyConfig, trials: list[PlannedTrial], store: ArtifactStore) -> dict[str, Any]:
    """Score the finished `trials` in `store`, and return the results for the study's report."""
    groups = [
        _SystemGroup(config, [trial for trial in trials if trial.system_name in names], store)
        for names in config.list_groups()
    ]
    report: dict[str, Any] = {
        "models": {
            name: {seed: model.artifact for seed, model in models.items()}
            for group in groups
            for name, models in group.models.items()
        },
        "sets": [result for group in groups for result in group.evaluate_sets()],
        "tokenized": groups[0].data.corpus.tokenized,
    }
    if config.options.links:
        trial = max(trials, key=lambda trial: len(trial.graph.corpora.keys() & DIRECTIONS))
        report["corpus_analysis"] = analyze_corpora(trial.graph.corpora, trial.plan.data.corpus, store)
    if config.options.gold:
        report["attention"] = dict(item for group in groups for item in group.evaluate_attention())
    return report


class _SystemGroup:
    """The systems of one table. `models` holds their models by system and seed."""

    def __init__(self, config: StudyConfig, trials: list[PlannedTrial], store: ArtifactStore) -> None:
        self._config, self._trials, self._store, self.data = config, trials, store, trials[0].plan.data
        self._first_system = config.systems[trials[0].system_name]
        self._is_reverse = self._first_system.is_reverse
        self.models: dict[str, dict[str, ModelArtifact]] = {}
        for trial in trials:
            self.models.setdefault(trial.system_name, {})[str(trial.seed)] = trial.graph.models[trial.role]
        self._add_shared_teacher()

    def evaluate_sets(self) -> Iterator[dict[str, Any]]:
        """Yield the comparison on the validation set and, unless the study is for tuning, on each test set."""
        yield self._compare("validation", self.data.training.forward.valid)
        for name, pairs in () if self._config.options.tuning else self.data.tests.items():
            yield self._compare(name, pairs) | {"overlap": self.data.count_overlap(pairs, self._is_reverse)}

    def evaluate_attention(self) -> Iterator[tuple[str, dict[str, Any]]]:
        """Yield each forward autoregressive system's name, and the scores of its attention against the gold links."""
        options, shared = self._config.options, self._config.shared
        arguments: dict[str, Any] = {"src": shared.src, "tgt": shared.tgt, "device": shared.device}
        arguments |= {"corpus": options.gold_corpus, "gold": options.gold}
        for name, models in () if self._is_reverse else self.models.items():
            directories = [self._store.get_path(model.artifact) for model in models.values()]
            if has_weights(directories[0]) and read_model_info(directories[0]).family == TEACHER_FAMILY:
                results = {}
                for key, shift in (("plain", False), ("shifted", True)):
                    scores = [align(**arguments, model=path, shift=shift).scores or {} for path in directories]
                    results[key] = summarise_seeds(scores)
                yield name, results

    def _add_shared_teacher(self) -> None:
        """List the teacher first if all students share one, unless it is a system already."""
        config = self._config
        student_models = [trial.graph.models for trial in self._trials if trial.plan.spec.has_student]
        teachers = {
            models[FORWARD.role].artifact: models[FORWARD.role] for models in student_models if FORWARD.role in models
        }
        forward_group_count = sum(not config.systems[names[0]].is_reverse for names in config.list_groups())
        name = FORWARD.role if forward_group_count == 1 else f"{FORWARD.role}, {self.data.corpus.size:,} pairs"
        listed_artifacts = {model.artifact for models in self.models.values() for model in models.values()}
        if len(teachers) == 1 and name not in config.systems and listed_artifacts.isdisjoint(teachers):
            self.models = {name: {str(config.shared.seed): teachers.popitem()[1]}} | self.models

    def _compare(self, set_name: str, pairs: list[Pair]) -> dict[str, Any]:
        config, store, corpus = self._config, self._store, self.data.corpus
        pairs = [pair[::-1] for pair in pairs] if self._is_reverse else pairs
        hypotheses, speeds, baselines = {}, {}, {}
        for name, models in self.models.items():
            label = f"{name}: translating {set_name}"
            results = [translate_pairs(label, model, pairs, config.shared.device, store) for model in models.values()]
            hypotheses[name] = [list(read_lines(store.root / result["output"])) for result in results]
            speeds[name] = [{"sentences_per_second": result["sentences_per_second"]} for result in results]
            baselines[name] = config.systems.get(name, self._first_system).against
        has_paper_system = any(trial.plan.spec.config.paper for trial in self._trials)
        options = ScoringOptions(
            config.options.tokenizer, config.options.lowercase, adds_tokenized_bleu=has_paper_system
        )
        comparison = create_comparison(pairs, corpus, options, store, self._is_reverse)
        source, target = (REVERSE if self._is_reverse else FORWARD).get_languages(config.shared)
        header = {"name": set_name, "source_language": source, "target_language": target, "training_pairs": corpus.size}
        return header | compare_seeds(comparison, hypotheses, baselines, speeds)
