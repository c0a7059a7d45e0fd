"""Compare the rare validation words that a run's student keeps and misses: `python benchmarks/diagnosis.py RUN`."""

import sys
from collections import Counter
from itertools import product
from pathlib import Path
from statistics import fmean, median

import longtail
from longtail.corpus.files import Corpus
from longtail.evaluation.lexical import LexicalTest
from longtail.evaluation.training_statistics import TrainingStatistics
from longtail.inference.model_directory import read_run_report
from longtail.report.table import format_table
from longtail.text.words import find_word_spans, split_pairs


def count_cooccurrences(corpus: Corpus, word_pairs: set[tuple[str, str]]) -> Counter[tuple[str, str]]:
    """Return, for each of `word_pairs`, the number of sentence pairs in `corpus` that contain both words."""
    source_vocabulary = {source_word for source_word, _ in word_pairs}
    counts = Counter()
    for source_words, target_words in split_pairs(corpus):
        counts.update(word_pairs.intersection(product(source_vocabulary.intersection(source_words), target_words)))
    return counts


def main(run_directory: Path) -> None:
    longtail.configure_process()
    report = read_run_report(run_directory)
    languages = report["source_language"], report["target_language"]
    summary = report["training"]["student"]
    raw, valid = (Corpus.at(run_directory / report["corpus_folder"] / split, languages) for split in ("train", "valid"))
    sources, references = zip(*valid, strict=True)
    statistics = TrainingStatistics.load_or_compute(raw)
    test = LexicalTest.from_alignment(sources, references, statistics)
    student, teacher = (longtail.Translator(run_directory / report["models"][role]) for role in ("student", "teacher"))
    student_hits, teacher_hits = (test.compute_hits(model.translate(sources)) for model in (student, teacher))
    vocabulary = student.text_translator.vocabulary

    corpora = {"raw": raw}
    for name, distilled in report["distilled"].items():
        corpora[name] = Corpus.at(run_directory / distilled["folder"] / "train", languages)
    rare_indices = [index for index, is_rare in enumerate(test.is_low_frequency) if is_rare]
    word_pairs = {(test.choices[index].word, test.choices[index].gold) for index in rare_indices}
    cooccurrences = {name: count_cooccurrences(corpus, word_pairs) for name, corpus in corpora.items()}
    tokens_per_step = summary["tokens_per_second"] * summary["training_seconds"] / summary["stages"][-1]["end"]
    pairs_per_step = tokens_per_step / (1 + fmean(map(len, vocabulary.encode(references))))

    def compute_features(index: int) -> dict[str, float]:
        choice = test.choices[index]
        reference = references[choice.line_index]
        start, end = find_word_spans(reference)[choice.gold_index]
        pair_counts = {name: counts[choice.word, choice.gold] for name, counts in cooccurrences.items()}
        update_count = 0
        for stage in summary["stages"]:
            epochs = (stage["end"] - stage["start"]) * pairs_per_step / stage["pairs"]
            update_count += epochs * sum(pair_counts[name] for name in stage["corpora"])
        return {
            "source word in Raw, %": 100 * bool(test.counts[choice.word]),
            "right word in Raw, %": 100 * bool(statistics.counts[1][choice.gold]),
            **{f"both in one pair of {name}, %": 100 * bool(count) for name, count in pair_counts.items()},
            "the teacher is right, %": 100 * teacher_hits[index],
            "subwords": len(vocabulary.encode([reference[start:end]])[0]),
            "updates": update_count,
        }

    kept = [compute_features(index) for index in rare_indices if student_hits[index] == 1]
    missed = [compute_features(index) for index in rare_indices if student_hits[index] == 0]
    rows = [["rare words", "kept", "missed"], ["count", str(len(kept)), str(len(missed))]]
    for feature in kept[0]:
        columns = [[word[feature] for word in group] for group in (kept, missed)]
        if feature == "updates":
            medians = [median(filter(None, values)) for values in columns]
            rows.append(["median updates with both, if any", *(f"{value:.0f}" for value in medians)])
        else:
            rows.append([feature, *(f"{fmean(values):.1f}" for values in columns)])
    print(format_table(rows))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
