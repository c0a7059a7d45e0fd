"""The algorithm version of every task whose output is cached, and the cache keys that follow from it.

Increment a task's version whenever its output changes for the same inputs. Versions never decrease, and version 1
yields the keys of the first release.
"""

from longtail.storage.hashing import compute_fingerprint

TASK_VERSIONS = {
    "reading": 2,  # corpus readers: the text digests in run.json
    "cleaning": 2,  # the cleaned parallel corpus and monolingual text
    "vocabulary": 2,
    "alignment": 1,  # the word aligner
    "known_words": 2,
    "hints": 2,
    "tokens": 2,  # token arrays, with their slots, hints and augmentation
    "prior": 1,
    "translation_import": 1,  # --forward-data and --reverse-data
    "teacher_conversion": 2,  # a pretrained teacher's CTranslate2 weights and prompt
    "training": 1,
    "fine_tuning": 1,  # of a Hugging Face teacher
    "inference": 2,  # searches, and pre- and post-processing of text
    "distillation": 1,
    "scores": 1,  # one model's translation of one test set
    "analysis": 2,  # word counts, lexical measures, significance and link analysis
    "export": 2,
}

# An increment also changes the keys of every task that depends on it, directly or transitively. A dependency that a
# key already covers by a content hash is not listed: a model depends on the cleaned text, not on the cleaning version.
# When removing a dependency, add its increments to the dependent task, so that `get_version` never decreases.
_DEPENDENCIES = {
    "cleaning": ("reading",),
    "hints": ("known_words", "alignment"),
    "tokens": ("hints",),
    "prior": ("tokens",),
    "translation_import": ("reading",),
    "training": ("tokens", "prior", "translation_import"),
    "fine_tuning": ("teacher_conversion",),
    "distillation": ("training", "teacher_conversion", "inference"),
    "scores": ("inference",),
    "analysis": ("reading", "alignment"),
    "export": ("inference",),
}

# A finished artifact of these tasks stays valid in later versions: it is expensive to rebuild or, for a vocabulary,
# finished models depend on it. The artifacts of all other tasks are rebuilt.
REUSABLE_TASKS = frozenset({"vocabulary", "training", "fine_tuning", "distillation"})


def get_version(task: str) -> int:
    """Return the effective version of `task`: 1 plus all increments of the task and of its dependencies."""
    return 1 + sum(TASK_VERSIONS[name] - 1 for name in _collect_dependencies(task))


def list_cache_keys(task: str, input_key: str) -> list[str]:
    """Return the cache keys of `task` for the inputs hashed in `input_key`, from the current version down to 1."""
    return [*(compute_fingerprint(input_key, version) for version in range(get_version(task), 1, -1)), input_key]


def get_cache_key(task: str, input_key: str) -> str:
    """Return the cache key of the current version of `task` for the inputs hashed in `input_key`."""
    return list_cache_keys(task, input_key)[0]


def _collect_dependencies(task: str) -> set[str]:
    return {task}.union(*map(_collect_dependencies, _DEPENDENCIES.get(task, ())))
