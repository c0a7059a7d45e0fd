"""Build the prompt that tells a pretrained model which languages to translate."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from langcodes import Language, tag_is_valid
from msgspec import Struct, field

from longtail.errors import InputError, require
from longtail.teachers.language_tags import TAG_CONVENTIONS, find_matching_tag, may_cover_language

_T5_SENTINELS = "<extra_id_0>", "\u2581<extra_id_0>"  # T5's and mT5's


class TeacherOptions(Struct, frozen=True):
    """The user's overrides for what a model's files declare. An empty tag or prefix means none."""

    # A directory or a Hub name, for a CTranslate2 model without a tokenizer.
    tokenizer: str | None = field(name="tokenizer", default=None)
    prefix: str | None = field(name="prefix", default=None)
    source_tag: str | None = field(name="source_tag", default=None)
    target_tag: str | None = field(name="target_tag", default=None)


class Prompt(Struct, frozen=True):
    """What is added to each sentence."""

    prefix: str = field(name="prefix")  # text before the source
    source_tags: list[str] = field(name="source_tags")  # tokens before `prefix`
    target_tags: list[str] = field(name="target_tags")  # tokens that the output is forced to start with


def find_prompt(
    name: str, vocabulary: Sequence[str], config: dict[str, Any], languages: tuple[str, str], options: TeacherOptions
) -> Prompt:
    """Return the prompt for `languages` (source, target) in the convention that `vocabulary` shows.

    `config` holds the model's and the tokenizer's settings, and `options` override the result. Raises InputError,
    which calls the model `name`, if it declares other languages or has no tag for one of `languages`.
    """
    position, tags = next(
        ((convention.position, tags) for convention in TAG_CONVENTIONS if (tags := convention.find_tags(vocabulary))),
        (None, dict[str, str]()),
    )
    _check_declared_languages(name, config, languages, has_tags=bool(tags))

    def select_tags(language: str, candidates: Mapping[str, str], option_name: str, tag: str | None) -> list[str]:
        if tag is None and candidates and (tag := find_matching_tag(language, candidates)) is None:
            raise InputError(
                f"{name} has no tag for {language!r} among tags such as {next(iter(candidates))};"
                f" to use another one, set {option_name} in its options"
            )
        require(not tag or tag in vocabulary, f"{option_name} {tag!r} is not in the vocabulary of {name}")
        return [tag] if tag else []

    prefix = options.prefix or ""
    source_tags = select_tags(languages[0], tags if position == "both_sides" else {}, "source_tag", options.source_tag)
    if position == "source_text" and prefix.partition(" ")[0] in tags:
        return Prompt(prefix, source_tags, [])
    target_tags = select_tags(languages[1], tags, "target_tag", options.target_tag)
    if position == "both_sides":
        return Prompt(prefix, source_tags, target_tags)
    if position == "source_text":
        return Prompt(" ".join([*target_tags, prefix]), source_tags, [])
    is_t5 = "t5" in config.get("model_type", "") or any(sentinel in vocabulary for sentinel in _T5_SENTINELS)
    if is_t5 and options.prefix is None:
        prefix = _find_t5_prefix(name, config, languages)
    return Prompt(prefix, source_tags + target_tags, [])


def _check_declared_languages(name: str, config: dict[str, Any], languages: tuple[str, str], has_tags: bool) -> None:
    """OPUS-MT's tokenizers declare `source_lang` and `target_lang`."""
    source_code, target_code = (str(config.get(key) or "mul") for key in ("source_lang", "target_lang"))
    is_supported = may_cover_language(source_code, languages[0])
    # A model reads every script of its source language, but only tags can select the script of its output.
    is_supported &= may_cover_language(target_code, languages[1], check_script=not has_tags)
    require(is_supported, f"{name} translates {source_code} to {target_code}, not {' to '.join(languages)}")


def _find_t5_prefix(name: str, config: dict[str, Any], languages: tuple[str, str]) -> str:
    tasks = {
        match.groups(): task
        for task_name, task in (config.get("task_specific_params") or {}).items()
        if (match := re.fullmatch(r"translation_(\w+)_to_(\w+)", task_name))
    }
    for codes, task in tasks.items():
        matches = (find_matching_tag(language, {code: code}) for language, code in zip(languages, codes, strict=True))
        if "prefix" in task and all(matches):
            return str(task["prefix"])
    directions = ", ".join(" to ".join(codes) for codes in tasks)
    require(
        not tasks,
        f"{name} translates {directions}, not {' to '.join(languages)}; if it does, set prefix in its options",
    )
    source, target = (Language.get(code).language_name() if tag_is_valid(code) else code for code in languages)
    return f"translate {source} to {target}: "
