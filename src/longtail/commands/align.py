"""`longtail align`: link the words of a corpus, and score links against gold ones."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from longtail.alignment.links import METHODS, GoldLinks, Links, compute_error_rates, read_links
from longtail.corpus.reading import Name, open_corpus
from longtail.corpus.units import Pair, Pairs
from longtail.errors import InputError, require, require_known
from longtail.inference.model_directory import find_model_for_direction
from longtail.storage.paths import check_output_file, expand_user_path
from longtail.text.languages import check_languages
from longtail.text.words import Span, find_token_spans, find_word_spans, split_pairs


@dataclass(frozen=True)
class Alignments:
    """The links of each pair of a corpus, counted from 0, and their `scores` if there were gold links."""

    pairs: list[Pair]
    links: list[Links]
    pretokenized: bool
    scores: dict[str, float] | None = None

    def words(self) -> Iterator[tuple[list[str], list[str]]]:
        """What the links count."""
        for pair in self.pairs:
            source, target = ([line[start:end] for start, end in _spans(line, self.pretokenized)] for line in pair)
            yield source, target


def align(
    *,
    src: str,
    tgt: str,
    corpus: Name | None = None,
    train: Name | Sequence[Name] | None = None,
    pretokenized: bool = False,
    method: str = METHODS[0],
    gold: Name | None = None,
    links: Name | None = None,
    lexicon: Name | None = None,
    model: Name | None = None,
    shift: bool = False,
    device: str = "auto",
    encoding: str | None = None,
    columns: str | None = None,
) -> Alignments:
    """Links come from the aligner, from the attention of a `model`, or from a file of `links`."""
    check_languages(src, tgt)
    require_known("method", method, METHODS)
    require(
        corpus is not None or None not in (links, gold), "--corpus is required, unless --links is scored against --gold"
    )
    require(model is None or links is None, "give either --model or --links")
    require(
        not (train or lexicon) or not (model or links),
        "--train and --lexicon are for the aligner, not --model or --links",
    )
    require(model is not None or not shift, "--shift is for --model")
    text, more = (
        None if name is None else open_corpus(name, (src, tgt), encoding, columns) for name in (corpus, train)
    )
    if lexicon is not None:
        check_output_file(
            expand_user_path(lexicon),
            *chain(*(one.files for one in (text, more) if one)),
            *([expand_user_path(gold)] if gold else []),
        )

    pretokenized = pretokenized or gold is not None  # gold links count the tokens that their makers saw
    pairs = [] if text is None else _read_pairs(text, pretokenized)
    golds = None if gold is None else _read_checked(expand_user_path(gold), 1, pairs, pretokenized, len(pairs) or None)
    if links is not None:
        found = [
            one.possible
            for one in _read_checked(expand_user_path(links), 0, pairs, pretokenized, len(pairs or golds or ()))
        ]
    elif model is not None:
        from longtail.models.inspection import ModelInspector

        inspector = ModelInspector(
            find_model_for_direction(model, ("student", "teacher", "reverse_teacher"), src, tgt, "autoregressive")[0],
            device,
        )
        spans = [(_spans(source, pretokenized), _spans(target, pretokenized)) for source, target in pairs]
        found = inspector.get_attention_links(pairs, spans, shift)
    else:
        found = _run_aligner(
            pairs, more, pretokenized, method, None if lexicon is None else expand_user_path(lexicon), (src, tgt)
        )
    return Alignments(pairs, found, pretokenized, None if golds is None else compute_error_rates(found, golds))


def check_gold(corpus: Name, gold: Name, languages: tuple[str, str]) -> None:
    """Refuse what `align` would refuse of these two."""
    pairs = _read_pairs(open_corpus(corpus, languages), pretokenized=True)
    _read_checked(expand_user_path(gold), 1, pairs, pretokenized=True, count=len(pairs))


def _read_pairs(text: Pairs, pretokenized: bool) -> list[Pair]:
    # Tidying would strip a wide space that some tokenized text has as a token.
    pairs = list(text.lines() if pretokenized else text)
    require(any(map(all, pairs)), f"there is no pair of sentences in {text}")
    return pairs


def _run_aligner(
    pairs: list[Pair],
    more: Pairs | None,
    pretokenized: bool,
    method: str,
    lexicon: Path | None,
    languages: tuple[str, str],
) -> list[Links]:
    from longtail.alignment.aligner import Aligner
    from longtail.alignment.lexicon import Lexicon

    def words() -> Iterator[tuple[list[str], list[str]]]:
        return split_pairs(chain(pairs, more or ()))

    aligner = Aligner()
    everything = aligner.train_on_pairs(words())
    own = everything.take_first(len(pairs))
    own.report_overlong_pairs()
    if lexicon:
        entries = Lexicon()
        for pair, links in zip(words(), aligner.align(everything).iter_links(METHODS[0]), strict=True):
            entries.add_pair(pair, links)
        entries.save(lexicon, languages)
    found = aligner.align(own).iter_links(method)
    return list(map(between_tokens, pairs, found, strict=True) if pretokenized else found)


def between_tokens(pair: Pair, links: Links) -> Links:
    """The aligner has words of its own, so that it can learn from raw text too. Tokens link if any of theirs do."""
    starts = [[start for start, _ in find_token_spans(line)] for line in pair]
    sources, targets = (
        [bisect_right(own, start) - 1 for start, _ in find_word_spans(line)]
        for own, line in zip(starts, pair, strict=True)
    )
    return {(sources[i], targets[j]) for i, j in links}


def _spans(line: str, pretokenized: bool) -> list[Span]:
    return find_token_spans(line) if pretokenized else find_word_spans(line)


def _read_checked(path: Path, first: int, pairs: list[Pair], pretokenized: bool, count: int | None) -> list[GoldLinks]:
    """Links that must lie within `pairs`, if those are known."""
    lines = list(read_links(path, first))
    require(any(line.possible for line in lines) or not first, f"{path} holds no link")
    count = count or max((n for n, line in enumerate(lines, 1) if line.possible), default=0)
    needed = max((n for n, pair in enumerate(pairs, 1) if any(pair)), default=count)
    is_matched = len(lines) >= needed and not any(line.possible for line in lines[count:])
    require(is_matched, f"{path} has {len(lines)} lines for {count} pairs; they must match")
    for number, (pair, line) in enumerate(zip(pairs, lines, strict=False), 1):
        sizes = [len(_spans(side, pretokenized)) for side in pair]
        if outside := [link for link in sorted(line.possible) if link[0] >= sizes[0] or link[1] >= sizes[1]]:
            raise InputError(
                f"{path}, line {number}: the link {outside[0][0] + first}-{outside[0][1] + first} lies outside"
                f" {sizes[0]} and {sizes[1]} words; links count from {first}, with --src first"
            )
    return lines[:count] + [GoldLinks(set(), set())] * (count - len(lines))
