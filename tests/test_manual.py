"""The manual's commands, links and example files work as they are written."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from toy import ROOT, read_pairs, write_pairs
from typer.main import get_command

import longtail
from longtail.cli.commands import app
from longtail.pipeline import defaults
from longtail.studies.config import StudyConfig

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def commands(page):
    lines = (line for block in blocks(page, "sh") for line in block.replace("\\\n", "").splitlines())
    return [line for line in lines if re.search(r"(^|\| |bin/|-m )longtail \w", line)]


def arguments(line):
    words = shlex.split(re.split(r"longtail (?=\w)", line, maxsplit=1)[1], comments=True)
    return words[: next((n for n, word in enumerate(words) if word[0] in "<>|"), None)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_parses_and_every_link_leads_somewhere(page):
    for name, *rest in map(arguments, commands(page)):
        get_command(app).commands[name].make_context(name, rest)
        assert all((ROOT / word).is_file() for word in rest if word.startswith("examples/"))
    for block in blocks(page, "toml"):
        assert tomllib.loads(block)
    for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", own).lower().replace(" ", "-") for own in headings], name


def test_the_readme_and_the_tutorial_run_as_written(corpus, tmp_path, monkeypatch, capfd):
    """On the toy corpus under the names that they use, and with defaults of a few steps."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr(defaults, "MIN_STEPS", 7)
    monkeypatch.setattr(defaults, "MAX_EPOCHS", 1)
    monkeypatch.setattr(defaults, "get_default_preset", lambda work: "tiny")
    Path("data").mkdir()
    for part in ("train", "valid", "test"):
        write_pairs(f"data/{part}", read_pairs(corpus / part)[:60], ("en", "de"))
    for name in ("old.de", "new.de"):
        shutil.copy("data/test.de", name)

    for page in ("README.md", "docs/tutorial.md", "docs/measuring.md"):
        for line in commands(ROOT / page):
            if "--judgements" in line:
                continue  # needs a person
            if re.search(r" [|>] ", re.sub('".*?"', "", line)):
                subprocess.run(["bash", "-o", "pipefail", "-c", line], check=True)
            else:
                assert not app(arguments(line), standalone_mode=False), line
        for block in blocks(ROOT / page, "python"):
            exec(block, {})
    assert len(Path("test.de").read_text().splitlines()) == 30
    assert len(Path("train.links").read_text().splitlines()) == 60
    assert "BLEU" in capfd.readouterr().out


@pytest.mark.parametrize(
    "path", [*sorted(ROOT.glob("examples/*.toml")), *sorted(ROOT.glob("examples/claims/*"))], ids=lambda path: path.stem
)
def test_every_study_loads_and_the_manual_names_it(path):
    assert StudyConfig.load(path, {}).systems
    assert any(path.name in page.read_text() for page in PAGES)


def test_the_papers_settings_train_for_a_few_steps(corpus, tmp_path):
    """With tiny models and batches. Files that then ask for the same models share them."""
    for path in sorted(ROOT.glob("examples/papers/*")):
        given = longtail.RunConfig.load(path)
        small = {"batch_tokens": 64, "accumulate": 2}
        changes = {part: corpus / part for part in ("train", "valid", "test")} | {"src": "xa", "tgt": "xb"}
        changes |= {"preset": "tiny", "teacher_preset": "tiny", "steps": 3, "teacher_steps": 3, "distill_beam": 1}
        changes |= {name: vars(given)[name] | small for name in ("teacher_training", "student_training")}
        is_bit = path.stem == "bit"
        config = longtail.RunConfig.load(path, **changes, out=tmp_path / str(is_bit), device="cpu")
        role = "teacher" if is_bit else "student"
        trained = (longtail.train if is_bit else longtail.run)(config)["training"]
        summary = trained[role]
        assert ("pretrained" in trained) == is_bit
        assert summary["settings"]["optimizer"] == "adam"
        expected = [["raw"]] if is_bit else [["raw"], ["reverse", "forward"], ["forward"]]
        assert [stage["corpora"] for stage in summary["stages"]] == expected
