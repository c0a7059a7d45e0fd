"""Exported students, text to text: against CTranslate2, against their teacher, and against fairseq's searches."""

import shutil
from argparse import Namespace
from copy import replace
from functools import partial
from itertools import product, takewhile
from pathlib import Path
from statistics import fmean

from learners import PeerCorpus, PeerSettings, start_fairseq
from peers import Worker
from timing import Measure, compare_speeds

import longtail
from longtail.corpus.units import Pair
from longtail.decoding.families import parse_decoding_options
from longtail.evaluation.metrics import compute_bleu
from longtail.export.calibration import record_activation_ranges
from longtail.export.ctranslate import write_ctranslate2_model
from longtail.export.onnx import write_onnx
from longtail.inference.model_directory import TEXT_FILES, read_model_info, write_model_info
from longtail.inference.shortlist import SHORTLIST_FILE, LexicalShortlist
from longtail.inference.text import TextTranslator
from longtail.machine import get_cpu_thread_count
from longtail.models.engine import build_model, create_torch_engine
from longtail.models.presets import PRESETS, TransformerConfig
from longtail.storage.schema import to_dict
from longtail.text.lines import write_lines
from longtail.text.vocabulary import SPECIAL_TOKEN_COUNT, Vocabulary

MODES = {"one sentence at a time": True, "a file": False}  # the value is `one_by_one`
ONE_BY_ONE_LINES = 300
RANDOM_MODEL_LINES = {True: 12, False: 128}  # by `one_by_one`
SHALLOW, SHORTLISTED, TEACHER = "CTranslate2, shallow, greedy", "the same with our shortlists", "CTranslate2, teacher"


def compare_with_ctranslate2(args: Namespace, valid: list[Pair], test: list[Pair], work_directory: Path) -> None:
    """Print the student's and CTranslate2's speeds on `test`. CTranslate2's settings are tuned on `valid`."""
    roles = "student", "shallow", "teacher"
    exports = {role: create_export(getattr(args, role), args, work_directory / role) for role in roles}
    _compare_exports({"longtail": exports["student"]}, exports, valid, test, args, is_random=False)
    if "base" not in args.presets:
        return
    base, shallow_base = PRESETS["base"], replace(PRESETS["base"], decoder_layers=1)
    random_exports = {
        role: _create_random_export(exports[role], config, valid, work_directory / f"base-{role}")
        for role, config in zip(roles, (base, shallow_base, base), strict=True)
    }
    shallow_student = _create_random_export(exports["student"], shallow_base, valid, work_directory / "shallow-student")
    students = {"longtail": random_exports["student"], "longtail, shallow": shallow_student}
    _compare_exports(students, random_exports, valid, test, args, is_random=True)


def compare_with_fairseq(args: Namespace, corpus: PeerCorpus, test: list[Pair], work_directory: Path) -> None:
    """Print the speeds of `args.iterative` and of fairseq's models of the same family and size on `test`.

    fairseq's model is trained on `corpus` only briefly, so its BLEU is meaningless. Its input is already tokenized.
    """
    for index, model in enumerate(args.iterative):
        export = create_export(model, args, work_directory / f"iterative-{index}")
        info = read_model_info(export)
        settings = PeerSettings(learning_rate=2e-3, warmup_steps=100)
        peer = start_fairseq(corpus, info.family, TransformerConfig(**info.shape), settings)
        peer.train(args.short_steps)
        options = _find_equivalent_options(peer, export, test[:100])
        for mode, one_by_one in MODES.items():
            pairs = test[: ONE_BY_ONE_LINES // (10 if one_by_one else 1)]
            run_peer = partial(peer.translate, _get_sources(pairs), one_by_one=one_by_one, **options)
            seconds = {size: run_peer(batch_size=size)["seconds"] for size in ((1,) if one_by_one else (8, 32, 128))}
            run_peer = partial(run_peer, batch_size=min(seconds, key=seconds.get))
            systems = {"fairseq": _create_measure(run_peer, pairs, info.target_language)}
            for name, path in (("longtail", export), ("longtail, not exported", model)):
                systems[name] = _create_measure(_start_longtail(path, pairs, one_by_one), pairs, info.target_language)
            compare_speeds(f"{info.family}, {mode}: sentences/s", systems, {"fairseq": ["fairseq"]}, args.repeats)


def create_export(model: Path, args: Namespace, directory: Path) -> Path:
    """Export `model` to `directory`, print its verification on `args.valid`, and return `directory`."""
    summary = longtail.export_model(model, directory, valid=args.valid)
    print(f"{directory.name}: {summary['precision']}, shortlist {summary['shortlist']}, {summary['valid']}", flush=True)
    return directory


def _find_equivalent_options(peer, export: Path, pairs: list[Pair]) -> dict:
    """Return the options under which fairseq makes no more passes than `export`, and outputs no more words."""
    result = _start_longtail(export, pairs, one_by_one=False)()
    decoding = read_model_info(export).decoding
    options = {"passes": int(result["passes"]), "length_beam": decoding.get("length_beam", 1)}
    if "length_beam" in decoding:
        return options | {"all_passes": True}

    def is_no_longer(gap_penalty: float) -> bool:
        outputs = peer.translate(_get_sources(pairs), gap_penalty=gap_penalty, **options)["outputs"]
        return len(" ".join(outputs).split()) <= len(" ".join(result["outputs"]).split())

    gap_penalties = [tenths / 10 for tenths in range(0, 41, 2)]
    return options | {"gap_penalty": max(takewhile(is_no_longer, gap_penalties), default=0)}


def _compare_exports(
    students: dict[str, Path],
    exports: dict[str, Path],
    valid: list[Pair],
    test: list[Pair],
    args: Namespace,
    is_random: bool,
) -> None:
    """Time `students` against CTranslate2 on `exports`. Random weights need forced output lengths, and get no BLEU."""
    peers = {SHALLOW: (Worker("ctranslate2", exports["shallow"]), {"beam_size": 1})}
    baselines = {"shallow": [SHALLOW]}
    if (exports["student"] / SHORTLIST_FILE).exists():
        shortlisted_export = _copy_with_vmap(exports["shallow"], LexicalShortlist.load(exports["student"]))
        peers[SHORTLISTED] = Worker("ctranslate2", shortlisted_export), {"beam_size": 1, "use_vmap": True}
        baselines["shortlisted"] = [SHORTLISTED]
    teacher_beam = read_model_info(exports["teacher"]).decoding["beam"]
    peers[TEACHER] = Worker("ctranslate2", exports["teacher"]), {"beam_size": teacher_beam}
    baselines["teacher"] = [TEACHER]
    label, language = ("base, random weights", None) if is_random else ("trained", args.tgt)

    for mode, one_by_one in MODES.items():
        line_count = RANDOM_MODEL_LINES[one_by_one] if is_random else ONE_BY_ONE_LINES if one_by_one else len(test)
        pairs = test[:line_count]
        tuning_lines = _get_sources(valid[: min(line_count, 100 if one_by_one else 500)])
        systems = {}
        for name, (worker, options) in peers.items():
            send_request = partial(worker.send_request, one_by_one=one_by_one, force_length=is_random, **options)
            settings = _find_fastest_settings(send_request, tuning_lines, one_by_one)
            run_peer = partial(send_request, lines=_get_sources(pairs), **settings)
            systems[name] = _create_measure(run_peer, pairs, language, settings)
        for name, export in students.items():
            systems[name] = _create_measure(_start_longtail(export, pairs, one_by_one), pairs, language)
        for measure in systems.values():
            measure()  # warm-up
        compare_speeds(f"{label}, {mode}: sentences/s", systems, baselines, args.repeats)


def _find_fastest_settings(send_request, lines: list[str], one_by_one: bool) -> dict[str, int]:
    """Return CTranslate2's fastest thread layout and batch size on `lines`."""
    thread_count = get_cpu_thread_count()
    layouts = {(1, 1), (1, thread_count)} if one_by_one else {(thread_count, 1), (1, thread_count)}
    batch_sizes = (1,) if one_by_one else (8, 16, 32, 64)
    trial_count = 4 if one_by_one else 1  # an OpenMP team is slow at first

    def measure_seconds(settings: dict[str, int]) -> float:
        return min(send_request(lines=lines, **settings)["seconds"] for _ in range(trial_count))

    grid = [{"inter": inter, "intra": intra, "batch": size} for (inter, intra), size in product(layouts, batch_sizes)]
    return min(grid, key=measure_seconds)


def _get_sources(pairs: list[Pair]) -> list[str]:
    return [source for source, _ in pairs]


def _start_longtail(model: Path, pairs: list[Pair], one_by_one: bool):
    """Return a function that translates the sources of `pairs` with `model`, in a worker process."""
    return partial(Worker("longtail", model).send_request, lines=_get_sources(pairs), one_by_one=one_by_one)


def _create_measure(run, pairs: list[Pair], language: str | None, settings: dict[str, int] | None = None) -> Measure:
    def measure() -> tuple[float, dict[str, str]]:
        result = run()
        cells = {}
        if language:
            cells["BLEU"] = f"{compute_bleu(result['outputs'], [target for _, target in pairs], language):.1f}"
            cells["words"] = f"{fmean(len(line.split()) for line in result['outputs']):.1f}"
        if result.get("passes", 1) > 1:
            cells["passes"] = f"{result['passes']:.1f}"
        if settings:
            cells["inter, intra, batch"] = ", ".join(map(str, settings.values()))
        return len(pairs) / result["seconds"], cells

    return measure


def _copy_with_vmap(export: Path, shortlist: LexicalShortlist) -> Path:
    """Return a copy of `export` with `shortlist` as CTranslate2's vocabulary map, which restricts its output layer."""
    directory = shutil.copytree(export, export.with_name(f"{export.name}-vmap"))
    tokens = Vocabulary.load(export).tokens

    def format_entry(source_token: str, candidates) -> str:
        target_tokens = (tokens[token_id] for token_id in candidates if token_id >= SPECIAL_TOKEN_COUNT)
        return f"{source_token}\t{' '.join(target_tokens)}"

    entries = (format_entry(tokens[index], shortlist.table[index]) for index in range(SPECIAL_TOKEN_COUNT, len(tokens)))
    write_lines(directory / "vmap.txt", [format_entry("", shortlist.common), *entries])
    return directory


def _create_random_export(template: Path, config: TransformerConfig, valid: list[Pair], directory: Path) -> Path:
    """Write an int8 export of size `config` with random weights, and otherwise like the export `template`."""
    info = replace(read_model_info(template), shape=to_dict(config))
    vocabulary = Vocabulary.load(template)
    model = build_model(info.family, config, len(vocabulary), 0.0, 0, **info.fitted).eval()
    directory.mkdir()
    if info.family == "autoregressive":
        write_ctranslate2_model(model, vocabulary, directory, int8=True)
    else:
        with record_activation_ranges(model) as ranges:
            engine = create_torch_engine(model, info.family, parse_decoding_options(info.family, {}))
            TextTranslator(engine, vocabulary, info.length_ratio).translate_corpus_lines([valid[0][0]])
        shortlist = LexicalShortlist.load(template) if (template / SHORTLIST_FILE).exists() else None
        write_onnx(model, info, directory, ranges, shortlist)
    for name in TEXT_FILES:
        shutil.copyfile(template / name, directory / name)
    write_model_info(directory, info, [path.name for path in directory.iterdir()])
    return directory
