import pytest
from toy import build_quick_config

import longtail
from longtail import InputError, Translator
from longtail.corpus.tokens import TokenPairs
from longtail.teachers import distill


def test_the_languages_pick_a_runs_teacher(finished, corpus, tmp_path):
    out, report = finished
    longtail.distill(out, corpus / "test", tmp_path, src="xb", tgt="xa", precision="fp32")
    real = (corpus / "test.xb").read_text().splitlines()
    assert (tmp_path / "train.xb").read_text().splitlines() == real
    written = Translator(out / report["models"]["reverse_teacher"]).translate(real)
    assert (tmp_path / "train.xa").read_text().splitlines() == written
    with pytest.raises(InputError, match="translates xa to xb, not xb to"):
        longtail.distill(out / report["models"]["teacher"], corpus / "test", tmp_path / "other", src="xb")


def test_int8_text_does_not_pass_for_fp32(finished, corpus, tmp_path):
    longtail.distill(finished[0], corpus / "test", tmp_path / "alone")
    with pytest.raises(InputError, match="choose another --out"):
        longtail.distill(finished[0], corpus / "test", tmp_path / "alone", precision="fp32")

    configs = [
        build_quick_config(
            corpus, tmp_path / "run", recipe="kd", max_pairs=50, teacher=finished[0], precision=precision
        )
        for precision in ("auto", "fp32")
    ]
    assert len({longtail.run(config)["distilled"]["forward"]["folder"] for config in configs}) == 2


def test_a_deleted_output_is_made_again(finished, corpus, tmp_path):
    longtail.distill(finished[0], corpus / "test", tmp_path)
    first = (tmp_path / "train.xb").read_text()
    (tmp_path / "train.xb").unlink()
    longtail.distill(finished[0], corpus / "test", tmp_path)
    assert (tmp_path / "train.xb").read_text() == first


def test_a_kill_after_the_last_shard_loses_no_translation(corpus, tmp_path, monkeypatch):
    config, real = build_quick_config(corpus, tmp_path, recipe="kd"), TokenPairs.write

    def write(folder, *rest):
        if any(tmp_path.glob("distilled/*/distilled.json")):
            raise KeyboardInterrupt
        return real(folder, *rest)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(TokenPairs, "write", write)
        longtail.run(config)
    monkeypatch.delattr(distill, "_translate_missing")
    assert longtail.run(config)["distilled"]["forward"]["read"] == 600
