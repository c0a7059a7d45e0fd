import pytest

from longtail import InputError
from longtail.teachers import distill as module
from longtail.teachers.distill import distill

LINES = [f"line {n}" for n in range(1, 36)]


@pytest.fixture
def run_distillation(tmp_path, monkeypatch):
    monkeypatch.setattr(module, "SHARD_LINES", 3)
    (tmp_path / "text").write_text("\n".join(LINES) + "\n")

    def run_distillation(translate, key="key"):
        counts = distill(translate, ("en", "de"), tmp_path / "text", tmp_path, key, "test")
        return counts, *((tmp_path / f"train.{side}").read_text().splitlines() for side in ("en", "de", "lines"))

    return run_distillation


def translate_to_uppercase(lines):
    return [line.upper() for line in lines]


def interrupt_at_line_31(lines):
    if "line 31" in lines:
        raise KeyboardInterrupt
    return translate_to_uppercase(lines)


def test_twelve_shards_are_joined_by_line_number(run_distillation):
    assert run_distillation(translate_to_uppercase)[1:3] == (LINES, translate_to_uppercase(LINES))


def test_finished_shards_are_not_translated_again(run_distillation):
    with pytest.raises(KeyboardInterrupt):
        run_distillation(interrupt_at_line_31)
    requested_lines = []
    assert run_distillation(lambda lines: requested_lines.extend(lines) or translate_to_uppercase(lines))[
        2
    ] == translate_to_uppercase(LINES)
    assert requested_lines == LINES[30:]


def test_another_teachers_shards_are_not_used(run_distillation):
    with pytest.raises(KeyboardInterrupt):
        run_distillation(interrupt_at_line_31)
    assert run_distillation(list, key="other")[2] == LINES


def test_a_short_shard_is_refused(run_distillation, tmp_path):
    with pytest.raises(InputError, match="has 2 lines instead of 3"):
        run_distillation(
            lambda lines: translate_to_uppercase(lines)[:2] if "line 10" in lines else translate_to_uppercase(lines)
        )
    assert not (tmp_path / "train.de").exists()


def test_empty_translations_are_dropped_and_counted(run_distillation):
    counts, sources, targets, numbers = run_distillation(
        lambda lines: ["" if "2" in line else line.upper() for line in lines]
    )
    assert counts == {"read": 35, "kept": 22, "empty": 13}
    assert targets == translate_to_uppercase(sources)
    assert sources == [f"line {number}" for number in numbers]
