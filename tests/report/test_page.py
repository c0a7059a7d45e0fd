import re
from html.parser import HTMLParser

from toy import read_pairs, run_cli, write_pairs

import longtail


class ParsedPage(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.urls, self.texts, self.marks = [], [], [], []
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.urls += [value for name, value in attributes if name.endswith(("src", "href"))]

    def handle_data(self, text):
        self.texts.append(text)
        if self.tags[-1:] == ["mark"] and text.isalnum():
            self.marks.append(text)


def test_a_runs_page_is_self_contained_and_has_the_scores_of_its_json(finished):
    run_directory, report = finished
    page = ParsedPage(run_directory / "report.html")
    assert all(url.startswith("#") for url in page.urls)
    assert page.tags.count("svg") == 2 + 1 + len(report["models"])  # the test set, the pretraining and the models
    assert report["verdict"] in page.texts
    assert report["verdict"].startswith("Ship the ")
    assert "reverse+forward" in page.texts
    (test,) = report["tests"]
    cells = [text for text in page.texts if re.fullmatch(r"[a-z ]+|\d+\.\d", text) and text.strip()]
    rows = {**test["systems"], "export": test["export"], "copy of source": test["source_copy"]}
    for name, scores in rows.items():
        expected_cells = [f"{scores[key]:.1f}" for key in ("bleu", "chrf", "alf") if key in scores]
        assert cells[cells.index(name) + 1 :][: len(expected_cells)] == expected_cells


def test_user_text_is_escaped(corpus, tmp_path):
    tag = "<script>alert(1)</script> $x^$ {{7*7}}"
    test = [(f"{source} {tag}", f"{target} {tag}") for source, target in read_pairs(corpus / "test")]
    write_pairs(tmp_path / "test", test)
    outputs = {"<img src=x>": [tag] * 30, "</td><script>": [target for _, target in test]}
    arguments = {"source": tmp_path / "test.xa", "train": corpus / "train", "html": tmp_path / "page.html"}
    result = longtail.score(src="xa", tgt="xb", ref={"<b>": outputs["</td><script>"]}, hyp=outputs, **arguments)
    page = ParsedPage(tmp_path / "page.html")
    assert not {"script", "img"} & set(page.tags)
    assert tag in page.texts
    assert result["systems"][1]["regained"]["examples"][0]["gold"] in page.marks


def test_a_page_needs_no_source(corpus, tmp_path):
    longtail.score(src="xa", tgt="xb", ref=corpus / "test.xb", hyp=corpus / "test.xb", html=tmp_path / "page.html")
    assert "100.0" in ParsedPage(tmp_path / "page.html").texts


def test_a_page_can_be_written_to_a_pipe_and_through_a_symlink(corpus, tmp_path):
    flags = ["--src=xa", "--tgt=xb", "--ref", corpus / "test.xb", "--hyp", corpus / "test.xb", "--html"]
    assert b"<!DOCTYPE html>" in run_cli("score", *flags, "/dev/stdout", PYTHONIOENCODING="ascii").stdout
    (tmp_path / "link").symlink_to(tmp_path / "page.html")
    longtail.score(src="xa", tgt="xb", ref=corpus / "test.xb", hyp=corpus / "test.xb", html=tmp_path / "link")
    assert "100.0" in ParsedPage(tmp_path / "page.html").texts
