"""Write a non-autoregressive model for ONNX Runtime: one graph for each method that its search calls."""

import math
from collections.abc import Callable
from pathlib import Path
from pkgutil import resolve_name

from longtail.decoding.families import get_family
from longtail.export.calibration import ActivationRanges
from longtail.export.graph import WeightFile
from longtail.export.layers import TransformerGraph
from longtail.inference.model_directory import ModelInfo
from longtail.inference.shortlist import LexicalShortlist
from longtail.inference.text import LENGTH_SLACK
from longtail.models.base import TranslationModel
from longtail.text.vocabulary import MAX_SENTENCE_TOKENS

GraphBuilder = Callable[[TransformerGraph], dict[str, str]]  # adds a graph's nodes, and returns its outputs by name


def _build_ctc_decoder(layers: TransformerGraph) -> dict[str, str]:
    return {"states": layers.decode_bidirectional(layers.soft_copy(boundary_width=0))}


def _build_mask_predict_decoder(layers: TransformerGraph) -> dict[str, str]:
    return {"states": layers.decode_bidirectional(layers.soft_copy(boundary_width=1))}


def _build_levenshtein_decoder(layers: TransformerGraph) -> dict[str, str]:
    g = layers.graph
    length_difference = g("Sub", layers.count_tokens(layers.source), layers.count_tokens(layers.target))
    length_embedding = layers.compute_sinusoids(length_difference)
    extra_embeddings = g("Add", layers.soft_copy(boundary_width=1), g("Unsqueeze", length_embedding, [1]))
    return {"states": layers.decode_bidirectional(extra_embeddings)}


def _build_length_head(layers: TransformerGraph) -> dict[str, str]:
    g = layers.graph
    source_lengths = layers.count_tokens(layers.source)
    source_mask = g("Unsqueeze", layers.create_token_mask(layers.source), [1])
    mean = g("Div", g("Squeeze", g("MatMul", source_mask, layers.states), [1]), source_lengths)
    logits = layers.apply_head("length_head", g("Add", mean, layers.compute_sinusoids(source_lengths)))
    return {"scores": g("LogSoftmax", logits)}


def _build_edit_heads(layers: TransformerGraph) -> dict[str, str]:
    g = layers.graph
    states = _build_levenshtein_decoder(layers)["states"]
    neighbours = g("Concat", g("Slice", states, [0], [-1], [1]), g("Slice", states, [1], [1 << 30], [1]), axis=-1)
    return {"deletions": layers.apply_head("delete_head", states), "gaps": layers.apply_head("gap_head", neighbours)}


# The values of `ModelFamily.onnx_graphs`. "decode" is required, and becomes part of the graph "predict".
CTC_GRAPHS: dict[str, GraphBuilder] = {"decode": _build_ctc_decoder}
MASK_PREDICT_GRAPHS: dict[str, GraphBuilder] = {"decode": _build_mask_predict_decoder, "lengths": _build_length_head}
LEVENSHTEIN_GRAPHS: dict[str, GraphBuilder] = {"decode": _build_levenshtein_decoder, "edits": _build_edit_heads}


def write_onnx(
    model: TranslationModel,
    info: ModelInfo,
    output_directory: Path,
    ranges: ActivationRanges | None,
    shortlist: LexicalShortlist | None,
) -> None:
    """Write the graphs and weights of `model`, whose manifest is `info`, to `output_directory`.

    They are int8 if `ranges` is set. With a `shortlist`, the output layer runs only over each sentence's candidates.
    """
    graphs_reference = get_family(info.family).onnx_graphs
    assert graphs_reference
    head_builders: dict[str, GraphBuilder] = dict(resolve_name(graphs_reference))
    build_decoder = head_builders.pop("decode")

    def build_predictor(layers: TransformerGraph) -> dict[str, str]:
        states = build_decoder(layers)["states"]
        return {"scores": layers.compute_log_probs(states, use_shortlist=shortlist is not None)}

    max_length_ratio = max(1.0, info.length_ratio, info.fitted.get("canvas_factor", 0))
    max_positions = math.ceil((MAX_SENTENCE_TOKENS + 1) * max_length_ratio) + LENGTH_SLACK + 2
    weights = WeightFile()
    builders: dict[str, GraphBuilder] = {"encode": TransformerGraph.encode, "predict": build_predictor, **head_builders}
    for name, build_graph in builders.items():
        layers = TransformerGraph(model, weights, ranges, max_positions)
        layers.graph.save(output_directory / f"{name}.onnx", build_graph(layers))
    weights.save(output_directory)
    if shortlist:
        shortlist.save(output_directory)
