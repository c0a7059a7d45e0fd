"""Tasks and the graph of their dependencies. Neither does any work."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from longtail.pipeline.store import ArtifactStore
from longtail.teachers.teacher import NativeTeacher, TranslatingTeacher


@dataclass(frozen=True)
class Task:
    """The work that builds one artifact.

    Attributes:
        label: identifies the task in messages.
        artifact: the artifact's name in the store. It ends in a hash of the task's inputs.
        build: writes the artifact into the directory that it is called with. It must be picklable if the task is
            distributed or parallelizable, because those can run in a worker process.
        dependencies: the artifacts that `build` reads.
        description: shown in the printed plan.
        seconds: the estimated duration, or NaN if it could not be measured.
        is_distributed: whether every rank calls `build`, which then also takes a `label` for its progress bar.
        is_intermediate: whether the artifact is built only if an unfinished task depends on it.
        is_parallelizable: whether it mostly uses one CPU core, and runs long enough to repay a worker's start-up.
    """

    label: str
    artifact: str
    build: Callable[..., None]
    dependencies: Sequence[str] = ()
    description: str = ""
    seconds: float = 0.0
    is_distributed: bool = False
    is_intermediate: bool = False
    is_parallelizable: bool = False

    def bind_label(self) -> Callable[[Path], None]:
        """Return `build` as a function of the output directory alone."""
        return partial(self.build, label=self.label) if self.is_distributed else self.build


@dataclass(frozen=True)
class ModelArtifact:
    """A model in the store, with the decoding `options` that override its defaults and the `loader` that opens it."""

    artifact: str
    options: dict[str, Any] = field(default_factory=dict)
    loader: TranslatingTeacher | type[NativeTeacher] = NativeTeacher

    @property
    def is_native(self) -> bool:
        """Whether it is a longtail model or export."""
        return isinstance(self.loader, type) or self.loader.native_model is not None


@dataclass
class TaskGraph:
    """Tasks in topological order, and the meaning of their artifacts.

    Attributes:
        tasks: by artifact.
        outputs: the artifacts that the plan and the report list, by name, such as "pretrained" or "forward".
        models: the final model of each role, such as "teacher" or "student".
        corpora: the artifacts of distilled and imported corpora, by their names in a recipe.
    """

    tasks: dict[str, Task] = field(default_factory=dict)
    outputs: dict[str, str] = field(default_factory=dict)
    models: dict[str, ModelArtifact] = field(default_factory=dict)
    corpora: dict[str, str] = field(default_factory=dict)

    def add(self, task: Task, output_name: str | None = None) -> str:
        """Add `task` unless another builds the same artifact, and return that. Its dependencies must be present."""
        missing = set(task.dependencies) - self.tasks.keys()
        assert not missing, f"{task.label} depends on {missing}, which no task builds"
        self.tasks.setdefault(task.artifact, task)
        if output_name:
            self.outputs[output_name] = task.artifact
        return task.artifact

    def extract_subgraph(self, target: str) -> TaskGraph:
        """Return a graph of the artifact `target` and its transitive dependencies."""
        required = {target}
        for task in reversed(self.tasks.values()):
            if task.artifact in required:
                required.update(task.dependencies)
        return replace(
            self,
            tasks={artifact: task for artifact, task in self.tasks.items() if artifact in required},
            outputs={name: artifact for name, artifact in self.outputs.items() if artifact in required},
            corpora={name: artifact for name, artifact in self.corpora.items() if artifact in required},
        )

    def list_pending(self, store: ArtifactStore, targets: Iterable[str] | None = None) -> list[Task]:
        """Return, in order, the tasks that must run for `store` to hold `targets`: by default all but intermediates."""
        if targets is None:
            targets = (task.artifact for task in self.tasks.values() if not task.is_intermediate)
        required, pending = set(targets), []
        for task in reversed(self.tasks.values()):
            if task.artifact in required and not store.is_finished(task.artifact):
                required.update(task.dependencies)
                pending.append(task)
        return pending[::-1]
