"""Recipes: which corpora a model trains on, in which order, for what fraction of its steps."""

import re
from collections.abc import Iterable, Sequence
from copy import replace
from dataclasses import dataclass

from msgspec import Struct, field

from longtail.errors import require, require_known

CORPORA = (
    "raw",  # the real pairs
    "forward",  # (x, teacher(x))
    "reverse",  # (reverse teacher(y), y)
    "mono-forward",  # as forward, from monolingual source text
    "mono-reverse",  # as reverse, from monolingual target text
    "diverse",  # raw, and forward and reverse from several teachers each, without repeats
)
SWAPPED_PREFIX = "swapped-"  # of a corpus name: the same pairs with source and target swapped
MATCH_PREFIX = "match "  # of a stage's corpora: the stage uses the loss of `models.matching`

RECIPES = {
    # The LFR paper's seven strategies in its order, and B+F alone.
    "raw": "raw",
    "kd": "forward",
    "raw-mix": "raw+forward",
    "raw-pretrain": "raw:2 > forward:5",
    "raw-mix-bidirectional": "raw+reverse+forward",
    "raw-pretrain-bidirectional": "raw:2 > reverse+forward:5",
    "lfr": "raw:2 > reverse+forward:2 > forward:3",
    "bidirectional": "reverse+forward",
    "lfr-match": "raw:2 > reverse+forward:2 > forward:2 > match raw+reverse:1",
    "back-translation": "raw+mono-reverse",
    "diversification": "diverse",
    "mono-kd": "mono-forward",
    "mono-kd-bidirectional": "mono-reverse+mono-forward",
}
BASELINE_RECIPE = "kd"


@dataclass(frozen=True)
class StageSpec:
    """A stage of a recipe, before the number of steps is known."""

    corpora: tuple[str, ...]
    weight: int  # proportional to its number of steps
    matching: bool | None = None


Recipe = list[StageSpec]


class Stage(Struct, frozen=True):
    """Steps `start` to `end` on the concatenation of the named `corpora`."""

    corpora: tuple[str, ...] = field(name="corpora")
    start: int = field(name="start")
    end: int = field(name="end")
    matching: bool | None = field(name="matching", default=None)

    @property
    def name(self) -> str:
        return MATCH_PREFIX * bool(self.matching) + "+".join(self.corpora)


def parse_recipe(recipe: str) -> Recipe:
    """Return the stages of `recipe`: a name in `RECIPES`, or text such as `raw:2 > reverse+forward:5`."""
    text = " ".join(recipe.lower().split())
    if not re.search("[>:+ ]", text):
        require_known("recipe", text, dict.fromkeys([*RECIPES, *CORPORA]))
    stages = []
    for stage in RECIPES.get(text, text).split(">"):
        names, colon, weight = (text_part.strip() for text_part in stage.partition(":"))
        require(
            not colon or (weight.isdecimal() and int(weight) > 0),
            f"{stage.strip()!r} needs a share that is a positive integer",
        )
        corpora = tuple(name.strip() for name in names.removeprefix(MATCH_PREFIX).split("+"))
        for name in corpora:
            require_known("corpus", name, add_swapped_corpora(CORPORA))
        stages.append(StageSpec(corpora, int(weight or 1), names.startswith(MATCH_PREFIX) or None))
    require(
        SWAPPED_PREFIX not in "".join(stages[-1].corpora), "the last stage of a recipe cannot hold a swapped corpus"
    )
    return stages


def add_swapped_corpora(corpora: Sequence[str]) -> tuple[str, ...]:
    """Return the names in `corpora`, followed by their swapped versions."""
    return (*corpora, *(SWAPPED_PREFIX + name for name in corpora))


def list_corpora(stages: Iterable[StageSpec | Stage]) -> list[str]:
    """Return the distinct corpora that `stages` use, without `SWAPPED_PREFIX`."""
    return list(dict.fromkeys(name.removeprefix(SWAPPED_PREFIX) for stage in stages for name in stage.corpora))


def add_bit_stage(recipe: Recipe) -> Recipe:
    """Return `recipe` after a BiT stage: a third of the steps on its first stage's corpora in both directions."""
    require(SWAPPED_PREFIX not in "".join(recipe[0].corpora), "--student-bit: the recipe swaps its corpora already")
    first = StageSpec(add_swapped_corpora(recipe[0].corpora), sum(spec.weight for spec in recipe))
    return [first, *(replace(spec, weight=2 * spec.weight) for spec in recipe)]


def add_monolingual_corpora(recipe: Recipe, direction: str) -> Recipe:
    """Return `recipe` with `mono-<direction>` in each stage that has `<direction>`, unless it already uses it."""
    mono = f"mono-{direction}"
    if mono in list_corpora(recipe):
        return recipe
    mono_names = {direction: mono, SWAPPED_PREFIX + direction: SWAPPED_PREFIX + mono}
    return [
        replace(spec, corpora=(*spec.corpora, *(mono_names[name] for name in spec.corpora if name in mono_names)))
        for spec in recipe
    ]


def build_stages(recipe: Recipe, steps: int, start: int = 0) -> list[Stage]:
    """Return the stages of `recipe` from step `start` to `steps`. Each has at least one; the last has the remainder."""
    count, total = steps - start, sum(spec.weight for spec in recipe)
    require(count >= len(recipe), f"a recipe of {len(recipe)} stages needs at least {len(recipe)} steps, not {count}")
    stages: list[Stage] = []
    for remaining, spec in zip(reversed(range(len(recipe))), recipe, strict=True):
        end = min(start + max(1, count * spec.weight // total), steps - remaining) if remaining else steps
        stages.append(Stage(spec.corpora, start, end, spec.matching))
        start = end
    return stages


def end_stage_early(stages: list[Stage], step: int) -> list[Stage]:
    """Return `stages` with the current one ending at `step`. Later stages get the saved steps, proportionally."""
    index = next(index for index, stage in enumerate(stages) if step <= stage.end)
    remaining = [StageSpec(stage.corpora, stage.end - stage.start, stage.matching) for stage in stages[index + 1 :]]
    return [*stages[:index], replace(stages[index], end=step), *build_stages(remaining, stages[-1].end, start=step)]


def find_raw_pretraining_stage(stages: Sequence[StageSpec | Stage]) -> int | None:
    """Return the index of the stage that may stop early: the first on `raw` alone, unless it is the last."""
    return next((index for index, stage in enumerate(stages[:-1]) if stage.corpora == ("raw",)), None)


def build_teacher_stages(reverse: bool, steps: int, pretraining: int) -> list[Stage]:
    """Return a teacher's stages: `pretraining` BiT steps, then up to `steps` in one direction, swapped if `reverse`."""
    first = [Stage(add_swapped_corpora(["raw"]), 0, pretraining)] if pretraining else []
    return [*first, Stage((SWAPPED_PREFIX * reverse + "raw",), pretraining, steps)]
