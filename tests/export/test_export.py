import json
import shutil
import subprocess
import sys
import tomllib
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest
import sacrebleu
from toy import ROOT, assert_nonempty_hypotheses, build_quick_config, read_pairs, run_cli, snapshot_files, write_pairs

import longtail
from longtail import InputError, LongtailError, Translator, errors
from longtail.decoding.arrays import pad_sequences
from longtail.decoding.autoregressive import Options
from longtail.export import fastest, layers
from longtail.export.quantization import MATMUL_MAX_LEVEL, quantize_rows
from longtail.inference.shortlist import LexicalShortlist
from longtail.models import autoregressive
from longtail.models.engine import build_model
from longtail.models.presets import PRESETS
from longtail.report.table import format_run_results

# Runs the command line as if only the packages of an export's requirements.txt were installed.
DEPLOYED = """
import sys
sys.modules.update(dict.fromkeys(sys.argv.pop(1).split()))
from longtail.cli.main import main
main()
"""
LIGHT = "babel", "langcodes[data]", "msgspec", "numpy", "polib", "rapidfuzz"
LIGHT += "sentencepiece", "sentencex", "simplemma", "typer"
NOT_DEPLOYED = (
    "torch onnx filelock safetensors sacrebleu scipy numba regex jinja2 matplotlib sacremoses pyarrow openpyxl"
)


@pytest.fixture(scope="module")
def exports(finished, tmp_path_factory):
    """By engine, moved away from their run."""
    out, report = finished
    root = tmp_path_factory.mktemp("exports")
    shutil.copytree(out / report["export"]["folder"], root / "onnxruntime")
    longtail.export_model(out / report["models"]["teacher"], root / "ctranslate2")
    return root


def run_deployed(*arguments, without="", **more):
    command = [sys.executable, "-c", DEPLOYED, f"{NOT_DEPLOYED} {without}", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **more)


def test_a_run_exports_its_student_and_reports_its_speed(finished, corpus):
    out, report = finished
    export = report["export"]
    sources, references = zip(*read_pairs(corpus / "test"), strict=True)
    test = export["tests"]["test"]
    hypotheses = Translator(out / export["folder"]).translate(sources)
    assert hypotheses == (out / test["output"]).read_text().splitlines()
    assert test["bleu"] == round(sacrebleu.corpus_bleu(hypotheses, [references]).score, 2) > 80
    (row,) = (line.split() for line in format_run_results(report).splitlines() if line.startswith("export "))
    assert (row[1], row[-1]) == (f"{test['bleu']:.1f}", f"{test['sentences_per_second']:,.0f}")
    assert report["tests"][0]["export"]["output"] == test["output"]


def test_the_card_has_counts_and_scores_and_nothing_of_the_users(finished, exports, corpus):
    card, report = (exports / "onnxruntime" / "README.md").read_text(), finished[1]
    assert "from xa into xb" in card
    assert f"Real pairs in its corpus: {report['corpus']['kept']}" in card
    assert f"| This export | {report['export']['valid']['bleu']:.1f} |" in card
    private = [str(corpus), str(finished[0]), *read_pairs(corpus / "valid")[0]]
    assert not any(text.encode() in path.read_bytes() for path in exports.glob("*/*") for text in private)


@pytest.mark.parametrize(("engine", "other"), [("onnxruntime", "ctranslate2"), ("ctranslate2", "onnxruntime")])
def test_an_export_runs_on_its_requirements_alone_and_leaves_no_trace(exports, corpus, tmp_path, engine, other):
    required = (exports / engine / "requirements.txt").read_text().split()
    assert set(required) < set(tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"])
    assert {line.partition(">")[0] for line in required} == {engine, *LIGHT}
    text = (corpus / "test.xa").read_text()
    result = run_deployed("translate", exports / engine, without=other, input=text, env={"HOME": str(tmp_path)})
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout.splitlines() == Translator(exports / engine).translate(text.splitlines())
    assert not list(tmp_path.iterdir())  # where ONNX Runtime's telemetry would keep its identifier


def test_a_missing_package_is_named(exports, finished):
    for model, without, named in ((exports / "onnxruntime", "onnxruntime", "onnxruntime"), (finished[0], "", "torch")):
        result = run_deployed("translate", model, without=without, input="")
        assert (result.returncode, result.stderr.count("\n")) == (2, 1)
        assert f"needs {named}" in result.stderr


def test_a_degraded_int8_export_is_not_published(finished, tmp_path, monkeypatch):
    monkeypatch.setattr(layers, "EMBEDDING_MAX_LEVEL", 0.51)
    with pytest.raises(LongtailError, match="nothing was exported"):
        longtail.export_model(finished[0], tmp_path / "asked", precision="int8")
    assert not (tmp_path / "asked").exists()
    result = longtail.export_model(finished[0], tmp_path / "auto")
    assert (result["precision"], result["valid"]["same_lines"]) == ("fp32", result["valid"]["sentences"])


def test_degradation_shows_even_against_references_that_fit_nothing(finished, corpus, tmp_path, monkeypatch):
    write_pairs(tmp_path / "valid", [(source, "none of it") for source, _ in read_pairs(corpus / "valid")])
    assert longtail.export_model(finished[0], tmp_path / "sound", valid=tmp_path / "valid")["precision"] == "int8"
    monkeypatch.setattr(layers, "EMBEDDING_MAX_LEVEL", 0.51)
    assert longtail.export_model(finished[0], tmp_path / "harmed", valid=tmp_path / "valid")["precision"] == "fp32"


def test_a_wrong_fp32_export_is_not_published(finished, tmp_path, monkeypatch):
    monkeypatch.setattr(layers, "SOFT_COPY_SHARPNESS", 0.0)
    with pytest.raises(LongtailError, match="does not reproduce"):
        longtail.export_model(finished[0], tmp_path, precision="fp32")
    assert not list(tmp_path.iterdir())


def test_two_products_of_bytes_never_overflow_sixteen_bits():
    matrix = np.random.default_rng(0).normal(size=(50, 64)).astype(np.float32)
    steps, scales = quantize_rows(matrix, MATMUL_MAX_LEVEL)
    assert 2 * 255 * int(abs(steps).max()) < 2**15
    assert abs(steps * scales[:, None] - matrix).max() <= scales.max() * 0.501


def test_a_model_without_validation_data_is_exported_in_fp32(finished, tmp_path):
    model = shutil.copytree(finished[0] / finished[1]["models"]["student"], tmp_path / "model")
    with pytest.raises(InputError, match="give --valid"):
        longtail.export_model(model, tmp_path / "out", precision="int8")
    result = run_cli("export", model, "--out", tmp_path / "out")
    assert b"in fp32" in result.stdout
    assert b"--valid" in result.stderr
    assert longtail.export_model(model, tmp_path / "out")["precision"] == "fp32"  # the same request finds its work
    manifest = json.loads((model / "model.json").read_text())
    (model / "model.json").write_text(json.dumps(manifest | {"decoding": {"blank_penalty": 4.0}}))
    with pytest.raises(InputError, match="holds another export"):
        longtail.export_model(model, tmp_path / "out")


def test_nothing_in_the_out_directory_is_overwritten(finished, exports, tmp_path):
    out, report = finished
    (tmp_path / "README.md").write_text("mine")
    before = snapshot_files(exports), snapshot_files(tmp_path), snapshot_files(out)
    for directory in (
        tmp_path,
        tmp_path / "README.md",
        exports / "ctranslate2",
        out,
        out / report["models"]["student"],
    ):
        with pytest.raises(InputError, match="--out"):
            longtail.export_model(out, directory)
    assert longtail.export_model(out / report["models"]["teacher"], exports / "ctranslate2")["engine"] == "ctranslate2"
    assert (snapshot_files(exports), snapshot_files(tmp_path), snapshot_files(out)) == before


@pytest.mark.parametrize("engine", ["onnxruntime", "ctranslate2"])
def test_a_damaged_file_is_named(exports, tmp_path, engine):
    names = list(json.loads((exports / engine / "model.json").read_text())["sha256"])
    assert {*names, "model.json", "README.md", "requirements.txt"} == {
        path.name for path in (exports / engine).glob("[!.]*")
    }
    for name in names:
        copy = shutil.copytree(exports / engine, tmp_path / name)
        (copy / name).write_bytes((copy / name).read_bytes()[:-1])
        with pytest.raises(InputError, match=f"{name} is damaged"):
            Translator(copy)


@pytest.mark.parametrize("engine", ["onnxruntime", "ctranslate2"])
def test_an_export_may_be_a_directory_of_links(exports, tmp_path, engine):
    for path in (exports / engine).iterdir():
        (tmp_path / path.name).symlink_to(path)
    assert Translator(tmp_path).translate(["a line"]) == Translator(exports / engine).translate(["a line"])


def test_a_manifest_that_does_not_fit_its_files_is_refused(exports, tmp_path):
    copy = shutil.copytree(exports / "onnxruntime", tmp_path / "copy")
    manifest = json.loads((copy / "model.json").read_text())
    fewer = {name: value for name, value in manifest["sha256"].items() if name != "predict.onnx"}
    for change in ({"fitted": {}}, {"shape": {}}, {"sha256": fewer}, {"family": "levenshtein", "decoding": {}}):
        (copy / "model.json").write_text(json.dumps(manifest | change))
        with pytest.raises(InputError, match="cannot run"):
            Translator(copy)


def test_an_export_can_teach_and_be_scored_but_not_be_trained(exports, corpus, tmp_path):
    teacher = exports / "ctranslate2"
    config = build_quick_config(corpus, tmp_path / "run", teacher=teacher, recipe="kd")
    scored = longtail.score(src="xa", tgt="xb", ref=corpus / "test.xb", source=corpus / "test.xa", model=teacher)
    assert longtail.run(config)["tests"][0]["systems"]["teacher"]["bleu"] == pytest.approx(
        scored["systems"][0]["bleu"], abs=0.01
    )
    for work in (
        lambda: longtail.run(replace(config, adapt_teacher=True)),
        lambda: longtail.train(replace(config, teacher=None, preset=None, init=teacher)),
        lambda: longtail.export_model(teacher, tmp_path / "again"),
    ):
        with pytest.raises(InputError, match="is an export"):
            work()
    with pytest.raises(InputError, match="cannot run in"):
        Translator(teacher, precision="bf16")


@pytest.mark.parametrize("fault", ["absent", "broken"])
def test_a_run_that_cannot_export_says_so_and_keeps_its_model(corpus, tmp_path, monkeypatch, capsys, fault):
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "longtail.inference.onnx", None)
        if fault == "absent":
            patch.setattr(errors, "find_spec", lambda name: name == "torch" or None)
        report = longtail.run(build_quick_config(corpus, tmp_path, recipe="kd"))
    stderr = capsys.readouterr().err
    assert "The student was not exported" in stderr
    assert ("needs onnx" if fault == "absent" else "onnxruntime cannot run") in stderr
    assert "could not be exported" in format_run_results(report)
    assert_nonempty_hypotheses(tmp_path, corpus)
    again = longtail.run(build_quick_config(corpus, tmp_path, recipe="kd"))
    assert (again["models"], again["export"]["engine"]) == (report["models"], "onnxruntime")


def test_distillation_runs_on_ctranslate2_and_outputs_what_torch_would(finished, corpus, tmp_path, monkeypatch):
    teacher = finished[0] / finished[1]["models"]["teacher"]
    expected = Translator(teacher).translate((corpus / "test.xa").read_text().splitlines())
    monkeypatch.delattr(autoregressive.AutoregressiveModel, "step")
    longtail.distill(teacher, corpus / "test", tmp_path, precision="fp32")
    assert (tmp_path / "train.xb").read_text().splitlines() == expected


def test_each_sentence_has_its_own_candidates_once_each():
    table = np.array([[0, 0], [1, 1], [2, 2], [3, 20], [4, 4], [5, 21], [6, 21], [7, 22]])
    lists = LexicalShortlist(table, common=np.array([1, 20])).get_candidates(pad_sequences([[5, 6, 5], [7]], bos=False))
    assert lists.tolist() == [[1, 3, 5, 6, 20, 21], [0, 1, 3, 7, 20, 22]]


@pytest.mark.parametrize("is_gpu", [False, True])
def test_only_a_gpu_falls_back_from_ctranslate2_to_torch(data, monkeypatch, caplog, is_gpu):
    """cuBLAS 12 is an optional dependency, and CTranslate2 itself is a required one."""
    monkeypatch.setattr(fastest, "_create_ctranslate2_engine", Mock(side_effect=LongtailError("no cuBLAS")))
    model = build_model("autoregressive", PRESETS["tiny"], len(data.vocabulary), 0.0, 1)
    arguments = model, "autoregressive", data.vocabulary, Options(beam=1), Mock(is_gpu=is_gpu), True
    if is_gpu:
        fastest.create_fastest_engine(*arguments).warm_up()
        assert "Translating with torch, because no cuBLAS" in caplog.text
    else:
        with pytest.raises(LongtailError, match="no cuBLAS"):
            fastest.create_fastest_engine(*arguments)
