from copy import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from longtail import InputError
from longtail.training import recipes
from longtail.training.recipes import (
    RECIPES,
    Stage,
    add_bit_stage,
    add_monolingual_corpora,
    end_stage_early,
    parse_recipe,
)
from longtail.training.settings import ADAM_DEFAULTS, TrainingSettings


def build_stages_from_text(text, steps):
    return recipes.build_stages(parse_recipe(text), steps)


def test_a_match_stage_keeps_its_loss_whatever_is_done_to_its_recipe():
    recipe = add_bit_stage(add_monolingual_corpora(parse_recipe("raw > MATCH  raw + reverse:3"), "reverse"))
    stages = end_stage_early(recipes.build_stages(recipe, 120), 45)
    assert [stage.name for stage in stages] == ["raw+swapped-raw", "raw", "match raw+reverse+mono-reverse"]


def test_lfr_has_the_papers_stages():
    expected = [Stage(("raw",), 0, 20_000), Stage(("reverse", "forward"), 20_000, 40_000)]
    assert build_stages_from_text("lfr", 70_000) == [*expected, Stage(("forward",), 40_000, 70_000)]
    assert build_stages_from_text(" Raw : 2>reverse + forward:2 > forward:3", 70_000) == build_stages_from_text(
        "LFR", 70_000
    )


def test_the_seven_strategies_and_bidirectional_distillation():
    assert [[(stage.name, stage.end) for stage in build_stages_from_text(name, 7)] for name in list(RECIPES)[:8]] == [
        [("raw", 7)],
        [("forward", 7)],
        [("raw+forward", 7)],
        [("raw", 2), ("forward", 7)],
        [("raw+reverse+forward", 7)],
        [("raw", 2), ("reverse+forward", 7)],
        [("raw", 2), ("reverse+forward", 4), ("forward", 7)],
        [("reverse+forward", 7)],
    ]


@given(st.lists(st.integers(1, 500), min_size=1, max_size=5), st.integers(5, 1000))
def test_stages_ratio_one_budget_and_none_is_empty(weights, steps):
    stages = build_stages_from_text(" > ".join(f"raw:{ratio}" for ratio in weights), steps)
    assert [stage.start for stage in stages] + [steps] == [0] + [stage.end for stage in stages]
    assert all(stage.end > stage.start for stage in stages)


@pytest.mark.parametrize(
    ("recipe", "message"),
    [
        ("lrf", "did you mean 'lfr'"),
        ("raw > foward", "did you mean 'forward'"),
        ("raw:0", "share"),
        ("raw >", "''"),
        ("raw > swapped-raw", "last stage"),
    ],
)
def test_errors_are_named(recipe, message):
    with pytest.raises(InputError, match=message):
        build_stages_from_text(recipe, 100)


def test_the_papers_schedule():
    paper = TrainingSettings(optimizer="adam", **ADAM_DEFAULTS)
    rates = [paper.get_learning_rate(step, 70_000, 20_000) for step in (0, 5000, 10_000, 30_000, 40_000, 70_000)]
    assert rates == pytest.approx([1e-7, 5e-4, 1e-3, 7.5e-4, 5e-4, 1e-7], rel=1e-3)
    assert replace(paper, schedule="linear").get_learning_rate(55_000, 70_000, 70_000) == pytest.approx(
        2.5e-4, rel=1e-3
    )


def test_the_scripts_schedule_falls_at_each_boundary_and_jumps():
    scripts = TrainingSettings(optimizer="adam", **ADAM_DEFAULTS | {"schedule": "staged-cosine"})
    assert [scripts.get_learning_rate(end - 1, 70_000, end) for end in (20_000, 40_000, 70_000)] == pytest.approx(
        [1e-7] * 3, rel=1e-3
    )
    jumps = [scripts.get_learning_rate(20_000, 70_000, 40_000), scripts.get_learning_rate(40_000, 70_000, 70_000)]
    assert jumps == pytest.approx([7.5e-4, 5e-4], rel=1e-3)


@given(st.lists(st.integers(1, 9), min_size=2, max_size=4), st.integers(4, 500), st.floats(0, 1))
def test_an_early_stop_keeps_the_budget_and_shortens_no_later_stage_by_more_than_rounding(weights, steps, position):
    stages = build_stages_from_text(" > ".join(f"raw:{ratio}" for ratio in weights), steps)
    step = max(1, round(position * stages[0].end))
    moved = end_stage_early(stages, step)
    assert [stage.start for stage in moved] + [steps] == [0] + [stage.end for stage in moved]
    assert moved[0].end == step
    assert all(new.end - new.start >= old.end - old.start for new, old in zip(moved[1:], stages[1:], strict=True))


def test_bit_swaps_all_of_the_first_corpus_for_a_third_of_the_steps():
    stages = recipes.build_stages(add_bit_stage(parse_recipe("back-translation")), 100)
    assert [(stage.name, stage.end) for stage in stages] == [
        ("raw+mono-reverse+swapped-raw+swapped-mono-reverse", 33),
        ("raw+mono-reverse", 100),
    ]
    assert [stage.end for stage in recipes.build_stages(add_bit_stage(parse_recipe("lfr")), 21)] == [7, 11, 15, 21]


def test_monolingual_text_joins_its_direction_unless_the_recipe_positions_it():
    assert add_monolingual_corpora(parse_recipe("lfr"), "reverse") == parse_recipe(
        "raw:2 > reverse+forward+mono-reverse:2 > forward:3"
    )
    placed = parse_recipe("mono-forward > forward")
    assert add_monolingual_corpora(placed, "forward") == placed
