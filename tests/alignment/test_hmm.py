import random
from itertools import product

import numpy as np
import pytest

from longtail.alignment import hmm, kernels
from longtail.alignment.aligner import Aligner
from longtail.alignment.kernels import MAX_JUMP, MAX_WORDS, NULL_PROBABILITY
from longtail.alignment.links import GoldLinks, compute_error_rates


@pytest.mark.parametrize(("n", "m"), [(1, 1), (1, 3), (3, 1), (4, 3), (3, 4)])
def test_posteriors_and_jump_counts_match_brute_force(n, m):
    rng = np.random.default_rng(n * 10 + m)
    emissions, null, jumps = (rng.uniform(0.1, 1, size).astype(np.float32) for size in ((n, m), n, 2 * MAX_JUMP + 1))
    total, links, expected_jumps = 0, np.zeros((n, m)), np.zeros_like(jumps)
    for path in product([None, *range(m)], repeat=n):
        probability, previous_index, path_jumps = 1.0, -1, []
        for j, i in enumerate(path):
            if i is None:
                probability *= NULL_PROBABILITY * null[j]
            else:
                reachable = sum(jumps[MAX_JUMP + index - previous_index] for index in range(m))
                probability *= (
                    (1 - NULL_PROBABILITY) * jumps[MAX_JUMP + i - previous_index] / reachable * emissions[j, i]
                )
                path_jumps, previous_index = [*path_jumps, i - previous_index], i
        probability *= jumps[MAX_JUMP + m - previous_index]
        total += probability
        np.add.at(expected_jumps, MAX_JUMP + np.array(path_jumps, int), probability)
        for j, i in enumerate(path):
            if i is not None:
                links[j, i] += probability

    counts = np.zeros_like(jumps)
    kernels.compute_posteriors(emissions, null, jumps, counts, True)
    assert emissions == pytest.approx(links / total, abs=1e-4)
    assert counts == pytest.approx(expected_jumps / total, abs=1e-4)


def generate_pairs(pair_count, seed, words=range(150)):
    """Return word-for-word pairs with random adjacent swaps and an unaligned particle, and their gold links."""
    rng, pairs, gold_alignments = random.Random(seed), [], []
    for _ in range(pair_count):
        source = rng.sample(words, rng.randint(3, 9))
        order = list(range(len(source)))
        index = rng.randrange(len(source) - 1)
        order[index : index + 2] = rng.sample(order[index : index + 2], 2)
        order.insert(rng.randrange(len(order)), None)
        pairs.append(([f"s{word}" for word in source], ["ga" if i is None else f"t{source[i]}" for i in order]))
        links = {(i, j) for j, i in enumerate(order) if i is not None}
        gold_alignments.append(GoldLinks(links, links))
    return pairs, gold_alignments


def align_pairs(pairs, aligner=None):
    aligner = aligner or Aligner()
    return list(aligner.align(aligner.train_on_pairs(pairs)).iter_links("intersection"))


def test_learns_a_toy_language():
    pairs, gold_alignments = generate_pairs(400, 1)
    assert compute_error_rates(align_pairs(pairs), gold_alignments)["aer"] < 1


def test_links_do_not_depend_on_the_number_of_threads(monkeypatch):
    monkeypatch.setattr(hmm, "_CHUNK_CELLS", 500)
    counts = []
    for threads in ("1", "3"):
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        aligner = Aligner()
        aligner.train_on_pairs(generate_pairs(200, 1)[0])
        counts.append(aligner._model.link_counts.tobytes())
    assert counts[0] == counts[1]


def test_a_stored_aligner_transfers_its_counts_to_a_few_new_pairs(tmp_path):
    aligner = Aligner()
    aligner.train_on_pairs(generate_pairs(400, 1)[0])
    aligner.save(tmp_path)
    pairs, gold_alignments = generate_pairs(15, 2, words=range(160))  # ten words are new
    assert compute_error_rates(align_pairs(pairs, Aligner.load(tmp_path)), gold_alignments)["aer"] < 2
    assert compute_error_rates(align_pairs(pairs), gold_alignments)["aer"] > 5


def test_training_a_copy_leaves_the_original_unchanged():
    aligner = Aligner()
    bitext = aligner.train_on_pairs(generate_pairs(100, 1)[0])
    expected_links = list(aligner.align(bitext).iter_links("union"))
    aligner.copy().train_on_pairs(generate_pairs(100, 2, words=range(100, 300))[0])
    assert list(aligner.align(bitext).iter_links("union")) == expected_links


def test_identical_names_link_across_a_swap():
    pairs = [*generate_pairs(200, 1)[0], (["s1", "quorvath", "zed", "s2"], ["t1", "zed", "quorvath", "t2"])]
    assert align_pairs(pairs)[-1] == {(0, 0), (1, 2), (2, 1), (3, 3)}


def test_empty_and_overlong_pairs_keep_their_indices():
    pairs = [
        ([], ["t1"]),
        (["s1"] * (MAX_WORDS + 1), ["t1"]),
        (["s1"], []),
        (["s1"] * MAX_WORDS, ["t1"] * 300),
        *generate_pairs(200, 1)[0],
    ]
    alignments = align_pairs(pairs)
    assert alignments[:3] == [set()] * 3
    assert all(alignments[4:])
    assert align_pairs([([], [])]) == [set()]
