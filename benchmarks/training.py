"""Training against fairseq and Eole: tokens per second, and the time to a BLEU score."""

import timeit
from argparse import Namespace
from copy import replace
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
import torch
from learners import LongtailLearner, PeerCorpus, PeerSettings, start_eole, start_fairseq
from timing import compare_speeds, print_table

from longtail.evaluation.metrics import compute_bleu
from longtail.models.hardware import Hardware
from longtail.models.presets import PRESETS
from longtail.pipeline import defaults
from longtail.progress import logger
from longtail.training.data import TrainingData
from longtail.training.recipes import Stage, build_teacher_stages
from longtail.training.settings import ADAM_DEFAULTS, TrainingJob, TrainingSettings

ROUND_SECONDS = 4.0
RAW_STAGES = [Stage(("raw",), 0, 10_000)]
UNLIMITED_STEPS = 10**6
# Wu et al. 2021 published the first for a model of this width on Multi30k. It converges sooner than the toolkits' own
# examples, which warm up for 4,000 steps or more. The second is ours, for a short training.
PEER_RECIPES = {"published recipe": PeerSettings(4096, 5e-3, 2000, 0.3), "short recipe": PeerSettings()}


class TimeToGoal(NamedTuple):
    seconds: float
    steps: float
    is_reached: bool  # if not, `seconds` and `steps` are lower bounds


def measure_throughput(args: Namespace, corpus: PeerCorpus, hardware: Hardware) -> None:
    """Print the target tokens per second of each toolkit on `corpus`, for `args.families` and `args.presets`."""
    peer_settings = PeerSettings(learning_rate=1e-3)
    adam = TrainingSettings("adam", **ADAM_DEFAULTS)
    variants = {"Adam": adam, "Adam, full softmax": replace(adam, softmax_share=1.0), "Muon": TrainingSettings()}
    for family, preset in product(args.families, args.presets):
        config = PRESETS[preset]
        learners = {}
        for precision in sorted({"fp32", hardware.precision}):
            learners[f"fairseq, {precision}"] = start_fairseq(corpus, family, config, peer_settings, precision)
            if family == "autoregressive":
                learners[f"Eole, {precision}"] = start_eole(corpus, config, peer_settings, precision)
        peers = list(learners)
        for name, settings in variants.items():
            job = TrainingJob(family, config, settings, RAW_STAGES, seed=1)
            learners[f"longtail, {name}"] = LongtailLearner(corpus.data, job, hardware)
        systems = {name: _create_measure(learner) for name, learner in learners.items()}
        compare_speeds(f"{family}, {preset}: target tokens/s", systems, {"the faster peer": peers}, args.repeats)


def measure_convergence(args: Namespace, corpus: PeerCorpus, hardware: Hardware) -> None:
    """Print each toolkit's training time to `args.goal` BLEU on `corpus`, for one seed.

    Start-up and validation are not counted, and the time is interpolated between two validations.
    """
    forward, config = corpus.data.forward, PRESETS["mini"]
    pair_count = len(forward.raw.target)
    token_count = int(forward.raw.target.get_lengths().sum()) + pair_count
    power = defaults.estimate_relative_speed(hardware.is_gpu, hardware.precision, hardware.threads)
    workload = defaults.Workload(pair_count, token_count, len(forward.valid), hardware.is_gpu, power)
    default_steps = round(defaults.get_teacher_token_budget(workload) / defaults.estimate_step_tokens(workload, {}))

    results = {}
    for name, step_count, use_bit in (
        (f"longtail train --no-bit --steps {args.short_steps}", args.short_steps, False),
        ("longtail train --no-bit", default_steps, False),
        ("longtail train", default_steps, True),
    ):
        settings = defaults.resolve_training_settings(workload, config, step_count, {})
        stages = build_teacher_stages(False, step_count, step_count // 3 if use_bit else 0)
        job = TrainingJob("autoregressive", config, settings, stages, seed=1)
        results[name] = _train_to_goal(name, LongtailLearner(corpus.data, job, hardware), step_count, corpus.data, args)
    peers = {"fairseq": partial(start_fairseq, corpus, "autoregressive"), "Eole": partial(start_eole, corpus)}
    for (recipe, peer_settings), (peer, start_peer) in product(PEER_RECIPES.items(), peers.items()):
        name = f"{peer}, {recipe}"
        learner = start_peer(config, peer_settings, hardware.precision)
        results[name] = _train_to_goal(name, learner, UNLIMITED_STEPS, corpus.data, args)

    title = f"to {args.goal:g} BLEU on validation data, greedy"
    rows = [[title, "seconds", "steps", *(f"to the {recipe}" for recipe in PEER_RECIPES)]]
    fastest_peers = [min(results[f"{peer}, {recipe}"] for peer in peers) for recipe in PEER_RECIPES]
    for name, result in results.items():
        seconds = f"{result.seconds:,.0f}" if result.is_reached else f"over {result.seconds:,.0f}"
        rows.append([name, seconds, f"{result.steps:,.0f}", *(_format_speedup(result, peer) for peer in fastest_peers)])
    print_table(rows)


def measure_utilisation(args: Namespace, data: TrainingData) -> None:
    """Print the model FLOP utilisation of `base` on the best device. Only products with weights count, unpadded."""
    hardware, config = Hardware.choose(), PRESETS["base"]
    if hardware.is_gpu:
        settings = TrainingSettings(batch_tokens=32_768, softmax_share=1.0, pad_to=8)
    else:
        settings = TrainingSettings(softmax_share=1.0)
    learner = LongtailLearner(data, TrainingJob("autoregressive", config, settings, RAW_STAGES, seed=1), hardware)
    learner.train(30 if hardware.is_gpu else 1)  # warm-up, which compiles the layers for the usual shapes
    seconds, token_count = learner.train(100 if hardware.is_gpu else 3)
    tokens_per_second = token_count / seconds

    projection_size = config.width**2
    layer_size = 4 * projection_size + 2 * config.width * config.feed_forward
    # Cross-attention applies two projections to source tokens and two to target tokens.
    source_weights = config.encoder_layers * layer_size + config.decoder_layers * 2 * projection_size
    target_weights = config.decoder_layers * (layer_size + 2 * projection_size) + len(data.vocabulary) * config.width
    source_length, target_length = (lengths.mean() + 1 for lengths in data.forward.raw.sample_lengths())
    flop_per_target_token = 6 * (source_weights * source_length / target_length + target_weights)
    peak_tflops = args.peak or _measure_peak_tflops(hardware)
    utilisation = 1e-12 * flop_per_target_token * tokens_per_second / peak_tflops
    print(
        f"\n{hardware}, base: {tokens_per_second:,.0f} target tokens/s, {utilisation:.0%} of {peak_tflops:.3g} TFLOP/s"
    )


def _measure_peak_tflops(hardware: Hardware) -> float:
    size = 8192 if hardware.is_gpu else 2048
    matrix = torch.randn(size, size, device=hardware.device, dtype=hardware.dtype)
    seconds = min(timeit.repeat(lambda: float((matrix @ matrix)[0, 0]), number=1, repeat=5))
    return 2e-12 * size**3 / seconds


def _create_measure(learner):
    """Return a function that trains `learner` for about ROUND_SECONDS and returns its tokens per second."""
    seconds_per_step = learner.train(2)[0] / 2
    step_count = max(2, round(ROUND_SECONDS / seconds_per_step))

    def measure() -> tuple[float, dict[str, str]]:
        seconds, token_count = learner.train(step_count)
        return token_count / seconds, {"parameters": f"{learner.parameter_count / 1e6:.2f}M"}

    return measure


def _train_to_goal(name: str, learner, max_steps: int, data: TrainingData, args: Namespace) -> TimeToGoal:
    sources, references = map(list, zip(*data.forward.valid, strict=True))
    bleu, seconds, step = previous = 0.0, 0.0, 1
    while bleu < args.goal and seconds < args.timeout and step < max_steps:
        previous = bleu, seconds, step
        step_count = min(max_steps - step, 200 if bleu < args.goal * 0.7 else 50)
        seconds += learner.train(step_count)[0]
        step += step_count
        bleu = compute_bleu(learner.translate(sources)["outputs"], references, data.forward.languages[1])
        logger.info(f"{name}: {bleu:.1f} BLEU after {seconds:.0f} s and {step} steps")
    if bleu < args.goal:
        return TimeToGoal(seconds, step, is_reached=False)
    scores, times, steps = zip(previous, (bleu, seconds, step), strict=True)
    return TimeToGoal(np.interp(args.goal, scores, times), np.interp(args.goal, scores, steps), is_reached=True)


def _format_speedup(result: TimeToGoal, peer: TimeToGoal) -> str:
    if not result.is_reached:
        return ""
    ratio = f"{peer.seconds / result.seconds:.2f}"
    return ratio if peer.is_reached else f"over {ratio}"
