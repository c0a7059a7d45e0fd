from collections import Counter

import numpy as np
import pytest
import torch
from torch.nn import functional as F
from toy import compute_loss

from longtail.decoding import autoregressive
from longtail.decoding.arrays import pad_sequences
from longtail.models import transformer
from longtail.models.batch import sample_token_mask
from longtail.models.engine import build_model
from longtail.models.hardware import Hardware
from longtail.models.loss import LossConfig
from longtail.models.presets import PRESETS
from longtail.text.vocabulary import EOS


def test_cached_beam_search_scores_equal_one_pass_over_the_whole_target():
    model = build_model("autoregressive", PRESETS["tiny"], 300, dropout=0.0, seed=1).eval()
    sentences = [[10, 11, 12, 13, 14], [20], [30, 31, 32]]
    with torch.no_grad():
        hypotheses = autoregressive.search(
            model, pad_sequences(sentences, False), np.array([9, 4, 6]), autoregressive.Options(4)
        )
        for sentence, hypothesis in zip(sentences, hypotheses, strict=True):
            target = torch.from_numpy(pad_sequences([hypothesis.token_ids], bos=True))
            encoder_output = model.transformer.encode(torch.from_numpy(pad_sequences([sentence], bos=False)))
            states, _ = model.transformer.decode(model.transformer.embed(target[:, :-1]), encoder_output, None)
            scores = model.compute_log_probs(states[0]).gather(1, target[0, 1:, None])
            assert hypothesis.score == pytest.approx(float(scores.mean()), abs=1e-4)


def test_padding_does_not_change_the_loss():
    model = build_model("autoregressive", PRESETS["tiny"], 300, dropout=0.0, seed=1)
    sources, targets = [[10, 11, 12, 13], [20]], [[15], [21, 22, 23, 24, 25]]

    def compute_total_loss(rows):
        token_count = sum(len(target) + 1 for target in targets[rows])
        return token_count * compute_loss(model, sources[rows], targets[rows], LossConfig(0.1, 1.0)).item()

    assert compute_total_loss(slice(0, 2)) == pytest.approx(
        compute_total_loss(slice(0, 1)) + compute_total_loss(slice(1, 2)), rel=1e-5
    )


@pytest.mark.parametrize("causal", [True, False])
def test_our_attention_equals_the_fused_kernel(causal):
    q, k, v = torch.randn(3, 2, 4, 5, 8, generator=torch.Generator().manual_seed(0))
    mask = None if causal else transformer.create_padding_mask(torch.tensor([[7, 7, 7, 0, 0], [7] * 5]))
    fused = F.scaled_dot_product_attention(q, k, v, mask, is_causal=causal)
    torch.testing.assert_close(transformer._attend(q, k, v, mask), fused.transpose(1, 2).flatten(2))


def test_from_one_to_all_tokens_are_masked_equally_often():
    target = pad_sequences([[9] * 4, [9] * 7] * 2000, bos=True)
    masked = sample_token_mask(target, np.random.default_rng(0))
    assert not masked[target <= EOS].any()
    counts = Counter(masked[::2].sum(1).tolist())
    assert sorted(counts) == [1, 2, 3, 4]
    assert min(counts.values()) > 430


@pytest.mark.parametrize(("preset", "millions"), [("base", 44), ("big", 176)])
def test_the_papers_presets_have_the_papers_size(preset, millions):
    with torch.device("meta"):
        network = transformer.Transformer(PRESETS[preset], 64, 0.0)
    assert round(sum(weight.numel() for weight in network.parameters()) / 1e6) == millions


@pytest.mark.parametrize(("capabilities", "precision"), [({"avx512_bf16": True}, "bf16"), ({"avx512_f": True}, "fp32")])
def test_bf16_only_where_the_hardware_has_it(monkeypatch, capabilities, precision):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: capabilities)
    assert Hardware.choose("cpu").precision == precision
