import re

import pytest
from toy import ROOT, write_pairs

import longtail
from longtail import InputError
from longtail.corpus import filters
from longtail.corpus.filters import FilterChain
from longtail.corpus.monolingual import Monolingual, prepare_monolingual
from longtail.pipeline.data import prepare_corpus
from longtail.pipeline.spec import RunSpec
from longtail.pipeline.store import ArtifactStore

EN_DE = "en", "de"
PAIRS = [(f"The house number {n} is red.", f"Das Haus Nummer {n} ist rot.") for n in range(30)]


@pytest.fixture(autouse=True)
def isolate_registry(monkeypatch):
    monkeypatch.setattr(filters, "_registered_filters", {})


@pytest.mark.parametrize(
    ("language", "source", "target", "expected"),
    [
        ("de", "Save", "Сохранить", "wrong_script"),
        ("de", "Buy an iPhone 15", "Купите iPhone 15", "wrong_script"),
        ("de", "Thanks", "谢谢", "wrong_script"),
        ("ro", "The dog sleeps.", "Собака спит.", "wrong_script"),
        ("ru", "The dog sleeps.", "Ο σκύλος κοιμάται.", "wrong_script"),
        ("zh", "The dog sleeps.", "Le chien dort dans la maison.", "wrong_script"),
        ("sr-Latn", "The dog sleeps.", "Пас спава.", "wrong_script"),
        ("de", "Собака спит.", "Der Hund schläft.", "wrong_script"),
        ("sr", "The dog sleeps in the house.", "Пас спава у кући.", "kept"),
        ("sr", "The dog sleeps in the house.", "Pas spava u kući.", "kept"),
        ("ja", "Find my iPhone", "iPhoneを探す", "kept"),
        ("ja", "Coffee, please.", "コーヒーをください。", "kept"),
        ("ko", "Republic of Korea", "大韓民國", "kept"),
        ("hi-Latn", "I am at home.", "main ghar par hoon.", "kept"),
        ("ru", "Wireless network", "Wi-Fi", "kept"),
        ("ru", "Run git commit now", "git commit --amend %(name)s", "kept"),
        ("zh", "VS Code", "Microsoft Visual Studio Code", "kept"),
        ("de", "Russian", "Русский", "kept"),
        ("de", "Микрон Ltd", "Микрон GmbH", "kept"),
        ("de", "micro-ohm", "μΩ", "kept"),
        ("de", "The word for peace", "Das Wort мир heißt Frieden", "kept"),
        ("xb", "The dog sleeps.", "Собака спит.", "kept"),
    ],
)
def test_wrong_script(language, source, target, expected):
    chain = FilterChain(("en", language))
    assert chain.reasons[chain.get_drop_code((source, target))] == expected


def test_wrong_script_pairs_are_counted_unless_nearly_all_are(tmp_path):
    cyrillic = [(source, f"Дом номер {n} красный.") for n, (source, _) in enumerate(PAIRS)]
    write_pairs(tmp_path / "some", PAIRS[:20] + cyrillic[20:], EN_DE)
    counts = longtail.prepare(src="en", tgt="de", train=tmp_path / "some", out=tmp_path / "out")
    assert counts == {"read": 30, "kept": 20, "dropped": {"wrong_script": 10}}
    write_pairs(tmp_path / "most", PAIRS[:2] + cyrillic[2:], EN_DE)
    with pytest.raises(InputError, match=r"28 of 30 pairs .* script"):
        longtail.prepare(src="en", tgt="de", train=tmp_path / "most", out=tmp_path / "out")


def test_the_documented_filter_cleans_parallel_and_monolingual_text(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").mkdir()
    write_pairs(tmp_path / "data/train", [*PAIRS, ("See https://example.org now.", "Siehe die Seite.")], EN_DE)
    namespace = {}
    exec(re.search(r"```python\n(.*?)```", (ROOT / "docs/corpora.md").read_text(), re.DOTALL)[1], namespace)
    assert namespace["counts"]["dropped"] == {"has_url": 1}
    assert "\thas_url\t" in (tmp_path / "clean/dropped.tsv").read_text()

    (tmp_path / "mono.de").write_text("Ein Baum.\nSiehe https://example.org.\nСобака спит.\n\n")
    prepare_monolingual(tmp_path / "mono.de", "de", tmp_path / "clean/train.de", [], [], tmp_path)
    assert Monolingual.open(tmp_path).counts["dropped"] == {"empty": 1, "wrong_script": 1, "has_url": 1}


@pytest.mark.parametrize("name", ["duplicate", "kept", "Has URL", ""])
def test_a_reserved_or_malformed_name_is_refused(name):
    with pytest.raises(InputError, match="name"):
        longtail.register_filter(name, lambda texts, languages: False)


def test_a_filters_name_and_version_are_in_the_cache_keys(tmp_path):
    write_pairs(tmp_path / "train", PAIRS, EN_DE)
    (tmp_path / "mono.en").write_text("A tree.\nA bush.\n")
    config = longtail.RunConfig(
        src="en", tgt="de", train=tmp_path / "train", mono_src=tmp_path / "mono.en", out=tmp_path / "run"
    )

    def load_cleaned_paths():
        with ArtifactStore.open(config.out, False) as store:
            data = prepare_corpus(RunSpec(config, True), store)
        return data.corpus.train.source, *(text.text for text in data.monolingual.values())

    paths = [load_cleaned_paths()]
    for name, version in (("first", 1), ("first", 2), ("second", 1)):
        longtail.register_filter(name, lambda texts, languages: "bush" in texts[0], version=version)
        paths.append(load_cleaned_paths())
    assert len({path for pair in paths for path in pair}) == 8
    assert [pair[1].read_text() for pair in paths[:2]] == ["A tree.\nA bush.\n", "A tree.\n"]
    filters._registered_filters.clear()
    assert load_cleaned_paths() == paths[0]
