import pytest
from hypothesis import given
from hypothesis import strategies as st

from longtail import InputError
from longtail.alignment.lexicon import Lexicon
from longtail.alignment.links import METHODS, GoldLinks, compute_error_rates, read_links, symmetrise_links
from longtail.text.words import find_word_spans, split_words


def test_the_worked_example():
    gold = GoldLinks({(0, 0), (2, 2)}, {(0, 0), (1, 1), (2, 2)})
    assert compute_error_rates([{(0, 0), (1, 1), (2, 1)}], [gold]) == pytest.approx(
        {"precision": 200 / 3, "recall": 50, "aer": 40}
    )


def test_each_symmetrisation():
    forward, reverse = {(0, 0), (0, 1), (1, 2), (4, 5), (0, 7)}, {(0, 0), (1, 2), (2, 3), (6, 0)}
    grown = {(0, 0), (1, 2), (0, 1), (2, 3)}
    assert {method: symmetrise_links(forward, reverse, method) for method in METHODS} == {
        "forward": forward,
        "reverse": reverse,
        "intersection": {(0, 0), (1, 2)},
        "union": forward | reverse,
        "grow-diag": grown,
        "grow-diag-final-and": grown | {(4, 5)},
        "grow-diag-final": grown | {(4, 5), (0, 7), (6, 0)},
    }


best_indices = st.dictionaries(st.integers(0, 5), st.integers(0, 5))


@given(best_indices, best_indices)
def test_growing_lies_between_the_intersection_and_the_union(targets, sources):
    forward, reverse = {(i, j) for j, i in targets.items()}, set(sources.items())
    intersection, grown, final_and, final, union = (
        symmetrise_links(forward, reverse, method)
        for method in ("intersection", "grow-diag", "grow-diag-final-and", "grow-diag-final", "union")
    )
    assert intersection <= grown <= final_and <= union
    assert grown <= final <= union
    assert {i for i, _ in final} == {i for i, _ in union}


def test_gold_links_are_one_based(tmp_path):
    (tmp_path / "gold").write_bytes(b"\xef\xbb\xbf1-1\t2P3 \r\n\r\n")
    assert list(read_links(tmp_path / "gold", 1)) == [GoldLinks({(0, 0)}, {(0, 0), (1, 2)}), GoldLinks(set(), set())]
    for text, message in (("1-1\n0-1", "line 2: 0-1 has a 0"), ("1:1", "is not a link")):
        (tmp_path / "gold").write_text(text)
        with pytest.raises(InputError, match=message):
            list(read_links(tmp_path / "gold", 1))


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("L'eau, 3.5%", ["l", "'", "eau", ",", "3", ".", "5", "%"]),
        ("我用iPhone。", ["我", "用", "iphone", "。"]),
        ("コンピューターを使う", ["コンピューター", "を", "使", "う"]),
        ("हिन्दी भाषा", ["हिन्दी", "भाषा"]),
    ],
)
def test_split_words_and_word_spans_agree(line, words):
    assert split_words(line) == words == [line[start:end].lower() for start, end in find_word_spans(line)]


def test_the_lexicon_joins_characters_that_share_a_translation():
    lexicon = Lexicon()
    lexicon.add_pair((list("我的电脑。"), ["my", "computer", "."]), {(0, 0), (1, 0), (2, 1), (3, 1), (4, 2)})
    for translation in ("pc", "computer"):
        lexicon.add_pair((list("电脑"), [translation]), {(0, 0), (1, 0)})
    assert list(lexicon.iter_entries()) == [
        ("我的", "my", 1, 1),
        ("电脑", "computer", 2 / 3, 2),
        ("电脑", "pc", 1 / 3, 1),
    ]


def test_the_lexicon_adds_unlinked_characters_that_usually_co_occur():
    lexicon = Lexicon()
    for line in ("去图书馆", "在图书馆里", "的图书馆"):
        lexicon.add_pair((["library"], list(line)), {(0, 1)})
    assert list(lexicon.iter_entries()) == [("library", "图书馆", 1, 3)]
