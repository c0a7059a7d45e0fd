"""Monolingual text beside imported translations never goes through a teacher that the run trains itself."""

import pytest
from release import EXPECTED, extract_release
from toy import build_graph, build_quick_config, build_run_flags, read_pairs, run_cli

import longtail
from longtail import InputError
from longtail.pipeline.spec import FORWARD, RunSpec
from longtail.pipeline.store import ArtifactStore
from longtail.text.lines import write_lines


@pytest.mark.parametrize(
    ("options", "expected_flag"),
    [
        ({"forward_data": "a", "mono_src": "b"}, "--mono-forward-data"),
        ({"forward_data": "a", "mono_src": "b", "recipe": "mono-kd"}, "--mono-forward-data"),
        ({"forward_data": "a", "mono_src": "b", "reverse_teacher": "c/d"}, "--mono-forward-data"),
        ({"reverse_data": "a", "mono_tgt": "b", "mono_forward_data": "c"}, "--mono-reverse-data"),
    ],
)
def test_monolingual_text_without_translations_is_refused(corpus, tmp_path, options, expected_flag):
    with pytest.raises(InputError, match=expected_flag):
        longtail.run(build_quick_config(corpus, tmp_path / "run", **options))
    assert not (tmp_path / "run").exists()


def test_the_command_line_passes_the_translations_on(corpus, tmp_path):
    flags = ["--forward-data=a", "--mono-src=b", "--mono-forward-data=c", "--reverse-data=d", "--mono-tgt=e"]
    result = run_cli("run", *build_run_flags(corpus, tmp_path / "run"), *flags)
    assert (result.returncode, result.stderr.count(b"\n")) == (2, 1)
    assert b"--mono-reverse-data" in result.stderr


def test_a_supplied_teacher_may_translate_the_monolingual_text(corpus, tmp_path):
    teacher = extract_release(tmp_path) / EXPECTED["teachers"]["teacher"]["model"]
    config = build_quick_config(corpus, tmp_path / "new", recipe="kd", forward_data="a", mono_src="b", teacher=teacher)
    spec = RunSpec(config, has_student=True)
    assert (spec.trained_teachers, list(spec.external_teachers), list(spec.distillations)) == (
        [],
        [FORWARD],
        ["mono-forward"],
    )


def test_translations_of_monolingual_text_are_imported_and_no_teacher_is_trained(corpus, tmp_path):
    parallel = read_pairs(corpus / "train")
    expected = [(f"{source[:-1]} lo.", f"{target[:-1]} ka.") for source, target in parallel[:20]]
    # Cleaning drops the blank line, the repeat and the training sentence, and with them their translations.
    monolingual = [*expected[:10], ("", ""), expected[0], parallel[0], *expected[10:]]
    options = {}
    for side, (direction, text_key) in enumerate((("forward", "mono_src"), ("reverse", "mono_tgt"))):
        columns = {f"{direction}_data": (parallel, 1 - side), f"mono_{direction}_data": (monolingual, 1 - side)}
        for key, (rows, index) in (columns | {text_key: (monolingual, side)}).items():
            options[key] = tmp_path / f"{key}.txt"
            write_lines(options[key], [row[index] for row in rows])
    config = build_quick_config(corpus, tmp_path / "run", **options)
    with ArtifactStore.open(config.out, dry_run=False) as store:
        graph = build_graph(config, store)
    assert list(graph.outputs) == ["student"]
    for name in ("mono-forward", "mono-reverse"):
        assert read_pairs(config.out / graph.corpora[name] / "train") == expected
        assert graph.corpora[name] in graph.tasks[graph.outputs["student"]].dependencies

    write_lines(options["mono_forward_data"], [target for _, target in expected[:5]])
    with pytest.raises(InputError, match=r"has 5 lines but .*mono_src\.txt has 23"):
        longtail.run(config)


def test_a_dry_run_installs_a_supplied_teacher_only_if_a_time_budget_needs_its_speed(tmp_path, capsys):
    release = extract_release(tmp_path)
    teacher = release / EXPECTED["teachers"]["teacher"]["model"]
    options = {"teacher": teacher, "recipe": "kd", "dry_run": True, "max_pairs": 60}
    report = longtail.run(build_quick_config(release / "data", tmp_path / "new", **options))
    assert (report["supplied"]["teacher"]["valid"], report["plan"]["estimated_seconds"]) == (None, None)
    assert f"Not in the estimate: installation of {teacher.name}, validation of" in capsys.readouterr().err
    report = longtail.run(build_quick_config(release / "data", tmp_path / "new", time="1h", **options))
    assert report["supplied"]["teacher"]["valid"]["sentences"] == 40
    assert report["plan"]["estimated_seconds"] > 0
