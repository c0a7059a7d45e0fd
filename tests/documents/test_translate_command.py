import shutil

import pytest
from formats import save
from release import EXPECTED, extract_release
from toy import LANGUAGES, read_pairs, run_cli

import longtail
from longtail import InputError
from longtail.inference.model_directory import list_model_files
from longtail.storage.manifests import read_manifest

STUDENT = EXPECTED["students"]["ctc"]


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    return extract_release(tmp_path_factory.mktemp("release"))


@pytest.fixture
def model(release, tmp_path):
    return shutil.copytree(release / STUDENT["exports"][0], tmp_path / "model")


def test_the_command_fills_a_file_with_a_glossary_and_prints_counts(model, corpus, tmp_path):
    source = read_pairs(corpus / "test")[0][0]
    term = source.split()[0]
    (expected,) = longtail.Translator(model, glossary={term: "Term"}).translate([source])
    assert expected.count("Term") == source.count(term)
    table = f"Term;noun;{term}\n".encode("utf-16")
    path = save(tmp_path, {"a.po": f'msgid "{source}\\n"\nmsgstr ""\n', "terms.csv": table})
    glossary_flags = "--glossary", tmp_path / "terms.csv", "--columns", "3,1", "--encoding", "utf-16"
    result = run_cli("translate", model, "-i", path, "-o", tmp_path / "b.po", *glossary_flags)
    assert (tmp_path / "b.po").read_text() == f'#, fuzzy\nmsgid "{source}\\n"\nmsgstr "{expected}\\n"\n'
    assert result.stderr.decode() == f"{path}: filled 1 unit, skipped 0\n"
    with pytest.raises(InputError, match="line 2: 'a' is both"):
        longtail.Translator(model, glossary=save(tmp_path, {"twice.tsv": "a\tb\na\tc\n"}))


def test_the_command_refuses_a_format_without_a_reader(model, tmp_path):
    result = run_cli("translate", model, "-i", save(tmp_path, {"a.json": '{"a": "b"}'}))
    assert (result.returncode, result.stdout) == (2, b"")
    assert b"a.json is JSON" in result.stderr


@pytest.mark.parametrize("name", ["terms.csv", "link.csv", "model/vocabulary.model"])
def test_the_output_cannot_be_a_file_that_the_command_reads(model, tmp_path, name):
    glossary = save(tmp_path, {"terms.csv": "xa,xb\na,b\n"})
    (tmp_path / "link.csv").symlink_to(glossary)
    content = (tmp_path / name).read_bytes()
    result = run_cli("translate", model, "--glossary", glossary, "-o", tmp_path / name, stdin=b"a\n")
    assert (result.returncode, (tmp_path / name).read_bytes()) == (2, content)
    assert b"is an input file" in result.stderr


def test_model_files_include_a_runs_manifests_and_no_file_of_the_user(release, model):
    run_directory = release / "run"
    report = read_manifest(run_directory / "report.json")
    expected = {"run.json", "report.json", f"{report['models']['student']}/model.safetensors"}
    assert {run_directory / name for name in expected} <= set(list_model_files(run_directory))
    assert save(model, {"output.txt": "a"}) not in list_model_files(model)


def test_other_commands_do_not_overwrite_their_inputs(model, corpus, tmp_path):
    languages = dict(zip(("src", "tgt"), LANGUAGES, strict=True))
    with pytest.raises(InputError, match="is an input"):
        longtail.score(
            **languages, ref=corpus / "test.xb", source=corpus / "test.xa", model=model, html=model / "model.json"
        )
    longtail.prepare(**languages, train=corpus / "valid", out=tmp_path / "clean")
    with pytest.raises(InputError, match="is an input"):
        longtail.prepare(**languages, train=corpus / "train", test=tmp_path / "clean/train", out=tmp_path / "clean")
