"""The data tasks: cleaning, text profiles, the vocabulary, word alignment, hints and tokenization."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path

from longtail.corpus.files import Corpus, find_text, get_short_names
from longtail.corpus.filters import get_filter_versions
from longtail.corpus.monolingual import Monolingual, prepare_monolingual
from longtail.corpus.prepared import PreparedCorpus, describe_dropped, prepare, read_evaluation_set
from longtail.corpus.profiling import SAMPLE_PAIRS, learn_profiles, remove_names
from longtail.corpus.tokens import TokenPairs
from longtail.corpus.units import Pair, Pairs
from longtail.pipeline import defaults
from longtail.pipeline.config import RunConfig
from longtail.pipeline.executor import execute_graph
from longtail.pipeline.graph import Task, TaskGraph
from longtail.pipeline.spec import RunSpec, TeacherId
from longtail.pipeline.store import ArtifactStore
from longtail.progress import logger
from longtail.protection.hints import format_hints, parse_hints
from longtail.protection.lexicon import Lexicon
from longtail.protection.processor import TextProcessor
from longtail.protection.profile import TextProfile
from longtail.report.table import describe_tokenized
from longtail.storage.hashing import compute_fingerprint, hash_file
from longtail.storage.manifests import write_manifest
from longtail.storage.versions import get_cache_key
from longtail.teachers.teacher import NativeModel
from longtail.text import vocabulary
from longtail.text.lines import read_lines
from longtail.text.vocabulary import Vocabulary
from longtail.training.aligned_pairs import read_choices, write_choices
from longtail.training.augmentation import needs_augmentation, write_training_tokens
from longtail.training.data import Direction, TrainingData
from longtail.training.hints import extract_lexicon, merge_hints
from longtail.training.recipes import SWAPPED_PREFIX

MIN_PARALLEL_PAIRS = 10_000  # a smaller corpus is aligned or tokenized in about the time that a worker takes to start
_PROFILE_FILES, _HINTS_FILE = ("source.npz", "target.npz"), "hints.txt"


@dataclass(frozen=True)
class TrainingText:
    """A parallel text to train on. `key` identifies its content, and `artifact` holds it unless it is Raw."""

    name: str
    corpus: Corpus
    key: str
    pair_count: int  # before a teacher's empty lines are dropped
    artifact: str | None = None

    @classmethod
    def from_cleaned(cls, corpus: PreparedCorpus) -> TrainingText:
        """Return Raw, the training pairs of `corpus`."""
        return cls("raw", corpus.train, corpus.fingerprint, corpus.size)


@dataclass(frozen=True)
class HintSource:
    """The artifact of the corpus's hint lexicon, and the model, if any, whose hints it updates for fine-tuning."""

    artifact: str
    directory: Path
    initial_model: NativeModel | None = None

    def load(self, corpus: PreparedCorpus) -> Lexicon:
        """Return the hints for a model that trains on `corpus`."""
        entries = parse_hints((self.directory / _HINTS_FILE).read_bytes().decode())
        if self.initial_model is None:
            return Lexicon.seal(entries)
        return merge_hints(TextProfile.load(self.initial_model.directory), entries, read_lines(corpus.train.source))


@dataclass(frozen=True)
class Preprocessing:
    """The artifacts that turn text into one model's token ids. It holds paths, so a worker process can load them."""

    corpus: PreparedCorpus
    profile_directory: Path
    vocabulary_directory: Path
    vocabulary_digest: str
    has_slots: bool
    is_verbatim: bool
    hints: HintSource | None = None

    def load_profiles(self) -> tuple[TextProfile, TextProfile]:
        """Return the text profiles of the source side, with its hints, and of the target side."""
        source, target = _load_profiles(self.profile_directory)
        return (replace(source, hints=self.hints.load(self.corpus)) if self.hints else source), target

    def load_training_data(self, raw_directory: Path, token_directories: Mapping[str, Path]) -> TrainingData:
        """Return a trainer's data: Raw without hints from `raw_directory`, and the recipe's corpora by name."""
        corpora = {}
        for name, directory in token_directories.items():
            pairs = TokenPairs.open(directory)
            corpora[name] = pairs.swapped() if name.startswith(SWAPPED_PREFIX) else pairs
        raw, valid_pairs = TokenPairs.open(raw_directory), list(self.corpus.valid)
        forward = Direction(self.corpus.languages, raw, valid_pairs, self.load_profiles())
        return TrainingData(Vocabulary.load(self.vocabulary_directory), forward, corpora)


@dataclass(frozen=True)
class RunData:
    """A run's prepared data. `training` is Raw in the run's vocabulary, and `monolingual` is keyed by its teacher."""

    corpus: PreparedCorpus
    corpus_artifact: str
    tests: dict[str, list[Pair]]
    monolingual: dict[TeacherId, Monolingual]
    preprocessing: Preprocessing
    training: TrainingData

    def count_overlap(self, test_pairs: list[Pair], is_reverse: bool = False) -> int:
        """Return how many `test_pairs` have their source in the training text, or a side in the monolingual text."""
        texts = [(int(is_reverse), self.corpus.train.files[is_reverse])]
        texts += [(int(teacher_id.is_reverse), text.text) for teacher_id, text in self.monolingual.items()]
        overlapping_indices = set()
        for side, path in texts:
            test_lines = [pair[side].casefold() for pair in test_pairs]
            shared_lines = set(test_lines).intersection(map(str.casefold, read_lines(path)))
            overlapping_indices |= {index for index, line in enumerate(test_lines) if line in shared_lines}
        return len(overlapping_indices)

    def get_direction(self, teacher_id: TeacherId) -> Direction:
        """Return Raw and the validation set in the direction of `teacher_id`."""
        return self.training.forward.swapped() if teacher_id.is_reverse else self.training.forward

    def count_source_lines(self, corpus_name: str, teacher_id: TeacherId) -> int:
        """Return how many lines `teacher_id` translates to write the corpus `corpus_name`."""
        if corpus_name == teacher_id.monolingual_corpus_name:
            return int(self.monolingual[teacher_id].counts["kept"])
        return self.corpus.size


def prepare_corpus(spec: RunSpec, store: ArtifactStore) -> RunData:
    """Build in `store`, or reuse, the data whose statistics the plan of `spec` follows from.

    The default steps and settings depend on Raw's token count after augmentation, so Raw is tokenized here.
    """
    config = spec.config
    train = config.open_corpus(config.train)
    valid = None if config.valid is None else config.open_corpus(config.valid)
    monolingual_paths = {
        teacher_id: find_text(path, teacher_id.get_languages(config)[0])
        for teacher_id, path in spec.monolingual_paths.items()
    }
    test_names = get_short_names([Path(path) for path in config.test_paths])
    tests = {name: read_evaluation_set(config.open_corpus(path), config.languages) for path, name in test_names.items()}

    corpus_artifact = _clean_corpus(config, train, valid, tests, store)
    corpus = PreparedCorpus(store.get_path(corpus_artifact))
    dropped = describe_dropped(corpus.counts["dropped"])
    logger.info(f"Corpus: {corpus.size:,} of {corpus.counts['read']:,} pairs kept for training (left out: {dropped})")
    if corpus.tokenized:
        logger.warning(describe_tokenized(corpus.tokenized))
    monolingual = {
        teacher_id: _clean_monolingual(path, int(teacher_id.is_reverse), corpus, tests, store)
        for teacher_id, path in monolingual_paths.items()
    }

    profile_directory = _learn_profiles(config, corpus, store)
    if spec.vocabulary_model:
        vocabulary_directory = spec.vocabulary_model.directory
    else:
        vocabulary_directory = _learn_vocabulary(config, corpus, profile_directory, store)
    profile, digest = _load_profiles(profile_directory)[0], Vocabulary.load(vocabulary_directory).digest
    preprocessing = Preprocessing(
        corpus, profile_directory, vocabulary_directory, digest, profile.has_slots, profile.is_verbatim
    )
    graph = TaskGraph()
    raw_artifact = add_tokenization(graph, TrainingText.from_cleaned(corpus), preprocessing, store)
    execute_graph(graph, store, [raw_artifact])
    training_data = preprocessing.load_training_data(store.get_finished(raw_artifact), {})
    return RunData(corpus, corpus_artifact, tests or corpus.tests(), monolingual, preprocessing, training_data)


def add_alignment(graph: TaskGraph, text: TrainingText, store: ArtifactStore) -> str:
    """Add to `graph` the word alignment of `text`, which hints, tokenization and scoring share. Return its artifact."""
    task = Task(
        f"{text.name} alignment",
        store.resolve_name("alignment", "tokens/aligned-", compute_fingerprint(text.key)),
        partial(write_choices, text.corpus),
        [text.artifact] if text.artifact else [],
        is_intermediate=True,
        is_parallelizable=text.pair_count >= MIN_PARALLEL_PAIRS,
    )
    return graph.add(task)


def add_hint_extraction(
    graph: TaskGraph, preprocessing: Preprocessing, initial_model: NativeModel | None, store: ArtifactStore
) -> Preprocessing:
    """Add to `graph` the extraction of Raw's hint lexicon, and return `preprocessing` with those hints.

    For fine-tuning, they are merged with the hints of `initial_model`.
    """
    corpus = preprocessing.corpus
    alignment = add_alignment(graph, TrainingText.from_cleaned(corpus), store)
    task = Task(
        "hint extraction",
        store.resolve_name("hints", "vocabularies/hints-", corpus.fingerprint),
        partial(_extract_hints, preprocessing, store.get_path(alignment)),
        [alignment],
        is_intermediate=True,
        is_parallelizable=corpus.size >= MIN_PARALLEL_PAIRS,
    )
    graph.add(task)
    return replace(preprocessing, hints=HintSource(task.artifact, store.get_path(task.artifact), initial_model))


def add_tokenization(graph: TaskGraph, text: TrainingText, preprocessing: Preprocessing, store: ArtifactStore) -> str:
    """Add to `graph` the augmentation and tokenization of `text` by `preprocessing`, and return its artifact."""
    hints, has_slots, is_verbatim = preprocessing.hints, preprocessing.has_slots, preprocessing.is_verbatim
    dependencies = [text.artifact] if text.artifact else []
    alignment_directory = None
    if needs_augmentation(is_verbatim, has_slots, has_hints=hints is not None):
        dependencies.append(add_alignment(graph, text, store))
        alignment_directory = store.get_path(dependencies[-1])
    hints_key = None
    if hints:
        dependencies.append(hints.artifact)
        hints_key = hints.artifact, hints.initial_model and hints.initial_model.info
    key = compute_fingerprint(text.key, preprocessing.vocabulary_digest, has_slots, is_verbatim, hints_key)
    task = Task(
        f"{text.name} tokenization" + (" with hints" if hints else ""),
        store.resolve_name("tokens", "tokens/", key),
        partial(_tokenize, text.corpus, preprocessing, alignment_directory),
        dependencies,
        is_intermediate=True,
        is_parallelizable=text.pair_count >= MIN_PARALLEL_PAIRS,
    )
    return graph.add(task)


def _extract_hints(preprocessing: Preprocessing, alignment_directory: Path, output_directory: Path) -> None:
    corpus = preprocessing.corpus
    choices = read_choices(alignment_directory)
    entries = extract_lexicon(corpus.train, corpus.size, preprocessing.load_profiles(), choices)
    (output_directory / _HINTS_FILE).write_bytes(format_hints(entries).encode())
    write_manifest(output_directory / "hints.json", {"entries": len(entries)})


def _tokenize(
    text: Corpus, preprocessing: Preprocessing, alignment_directory: Path | None, output_directory: Path
) -> None:
    processor = TextProcessor.create(preprocessing.corpus.languages, preprocessing.load_profiles()[0])
    choices = read_choices(alignment_directory) if alignment_directory else ()
    subwords = Vocabulary.load(preprocessing.vocabulary_directory)
    write_training_tokens(text, processor, subwords, output_directory, choices)
    write_manifest(output_directory / "tokens.json", {"vocabulary_sha256": subwords.digest})


def _clean_corpus(
    config: RunConfig, train: Pairs, valid: Pairs | None, tests: dict[str, list[Pair]], store: ArtifactStore
) -> str:
    """Return the artifact. Test sets are not hashed: those of the first start are excluded, later ones only scored."""
    digests = _get_text_digest(train, store), valid and _get_text_digest(valid, store)
    key = compute_fingerprint(config.languages, *digests, *get_filter_versions())
    key = compute_fingerprint(key, config.max_pairs) if config.max_pairs else key

    def build(output_directory: Path) -> None:
        excluded_tests = tests
        # Excluding other test sets than the first start did would change the training text, and retrain every model.
        if earlier_artifact := store.find_finished("cleaning", "corpora/", key):
            earlier = PreparedCorpus(store.get_path(earlier_artifact))
            excluded_tests = {} if earlier.counts["dropped"].get("held_out_test") else earlier.tests()
        prepare(train, valid, excluded_tests, config.languages, output_directory, config.max_pairs)

    artifact = store.resolve_name("cleaning", "corpora/", key)
    store.get_or_build(artifact, build)
    return artifact


def _get_text_digest(corpus: Pairs, store: ArtifactStore) -> str:
    """Hashing bytes is far quicker than parsing text, so the text is parsed only for files that are new."""
    key = get_cache_key("reading", compute_fingerprint(corpus.digests()))
    return str(store.get_or_create_plan(f"files-{key}", lambda: {"text": corpus.text_digest()})["text"])


def _clean_monolingual(
    path: Path, side: int, corpus: PreparedCorpus, tests: dict[str, list[Pair]], store: ArtifactStore
) -> Monolingual:
    language = corpus.languages[side]

    def build(output_directory: Path) -> None:
        test_lines = (pair[side] for pairs in (*corpus.tests().values(), *tests.values()) for pair in pairs)
        valid_lines = read_lines(corpus.valid.files[side])
        prepare_monolingual(path, language, corpus.train.files[side], valid_lines, test_lines, output_directory)

    key = compute_fingerprint(corpus.fingerprint, hash_file(path), *get_filter_versions())
    text = Monolingual.open(store.get_or_build(store.resolve_name("cleaning", f"corpora/{language}-", key), build))
    counts, dropped = text.counts, describe_dropped(text.counts["dropped"])
    logger.info(f"Monolingual {language}: {counts['kept']:,} of {counts['read']:,} lines kept (left out: {dropped})")
    return text


def _learn_profiles(config: RunConfig, corpus: PreparedCorpus, store: ArtifactStore) -> Path:
    def build(output_directory: Path) -> None:
        sample = islice(corpus.train.lines(), 0, None, math.ceil(corpus.size / SAMPLE_PAIRS))
        profiles = learn_profiles(sample, corpus.languages, config.has_slots, config.paper)
        for file_name, profile in zip(_PROFILE_FILES, profiles, strict=True):
            profile.save(output_directory, file_name)
        write_manifest(output_directory / "known.json", {"languages": corpus.languages})

    key = compute_fingerprint(corpus.fingerprint, config.has_slots, config.paper)
    return store.get_or_build(store.resolve_name("known_words", "vocabularies/known-", key), build)


def _load_profiles(directory: Path) -> tuple[TextProfile, TextProfile]:
    return TextProfile.load(directory, _PROFILE_FILES[0]), TextProfile.load(directory, _PROFILE_FILES[1])


def _learn_vocabulary(config: RunConfig, corpus: PreparedCorpus, profile_directory: Path, store: ArtifactStore) -> Path:
    def get_default_size() -> dict[str, int]:
        return {"size": defaults.get_default_vocabulary_size(sum(path.stat().st_size for path in corpus.train.files))}

    size = config.vocab_size or store.get_or_create_plan(f"vocabulary-{corpus.fingerprint}", get_default_size)["size"]

    def build(output_directory: Path) -> None:
        sides = zip(corpus.train.files, _load_profiles(profile_directory), strict=True)
        lines = (remove_names(line, profile) for path, profile in sides for line in read_lines(path))
        subwords = vocabulary.train_vocabulary(lines, 2 * corpus.size, size, config.seed)
        subwords.save(output_directory)
        write_manifest(output_directory / "vocabulary.json", {"size": len(subwords), "sha256": subwords.digest})

    key = compute_fingerprint(corpus.fingerprint, size, config.seed)
    return store.get_or_build(store.resolve_name("vocabulary", "vocabularies/", key), build)
