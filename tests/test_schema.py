"""Stored keys are explicit, and cache keys equal those of the first release."""

import ast
from dataclasses import dataclass

import pytest
from msgspec import Struct, field
from toy import ROOT

from longtail import InputError
from longtail.corpus.reading import open_corpus
from longtail.corpus.units import DropReason
from longtail.decoding.families import parse_decoding_options
from longtail.models.presets import TransformerConfig
from longtail.settings import select_settings, validate_settings
from longtail.storage.hashing import compute_fingerprint
from longtail.storage.manifests import read_manifest, write_manifest
from longtail.storage.schema import from_dict, override_fields
from longtail.teachers.model_ref import PretrainedModelRef
from longtail.teachers.prompts import TeacherOptions
from longtail.training.recipes import Stage
from longtail.training.settings import TrainingJob, TrainingSettings

STAGES = [Stage(("raw",), 0, 5), Stage(("raw", "reverse"), 5, 9, True)]
JOB_ARGUMENTS = "ctc", TransformerConfig(32, 2, 64, 2, 1), TrainingSettings(), STAGES, 1


class RenamedSource(Struct, frozen=True):
    """`Source` after both attributes were renamed and a field was added."""

    repository: str = field(name="name")
    revision: str | None = field(name="commit")
    subdirectory: str | None = field(name="subdirectory", default=None)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (TrainingJob(*JOB_ARGUMENTS), "018023c3f902"),
        (TrainingJob(*JOB_ARGUMENTS, {"blank_penalty": 0.5}, 30.0, "wad", True), "21aa9af3a852"),
        (TeacherOptions(), "e10808d43975"),
        (TeacherOptions("a", "b", "c", "d"), "5293c0c0f6b0"),
        (PretrainedModelRef("a/b", "c"), "67000f088f1f"),
        (parse_decoding_options("autoregressive", {}), "aa806633faf0"),
        (parse_decoding_options("ctc", {}), "e68978d88d33"),
        (parse_decoding_options("levenshtein", {}), "df847715a25d"),
        (parse_decoding_options("mask-predict", {}), "5c0030048ba5"),
    ],
)
def test_stored_types_hash_as_in_the_first_release(value, expected):
    assert compute_fingerprint(value) == expected


@pytest.mark.parametrize(("options", "expected"), [((), "24cbccaeb251"), (("cp1252", "1,2"), "cfa3f8824662")])
def test_reader_options_hash_as_in_the_first_release(tmp_path, options, expected):
    (tmp_path / "pairs.tsv").write_bytes(b"en\tde\ndog\tHund\n")
    assert compute_fingerprint(open_corpus(tmp_path / "pairs.tsv", ("en", "de"), *options).digests()) == expected


def test_drop_reasons_keep_their_stored_names():
    """The enum's member names are the keys of `dropped` in `corpus.json`, and the reasons in `dropped.tsv`."""
    expected = "untranslated fuzzy other_languages empty too_long copy misaligned length_ratio duplicate"
    expected += " held_out_valid held_out_test overlap_valid overlap_test not_sampled"
    assert set(expected.split()) <= {reason.name.lower() for reason in DropReason}


def test_renaming_an_attribute_changes_no_key(tmp_path):
    source, stored = RenamedSource("a/b", "c"), {"name": "a/b", "commit": "c"}
    assert (
        compute_fingerprint(source)
        == compute_fingerprint(PretrainedModelRef("a/b", "c"))
        != compute_fingerprint(RenamedSource("a/b", "c", "d"))
    )
    write_manifest(tmp_path / "manifest.json", {"source": source})
    assert read_manifest(tmp_path / "manifest.json") == {"source": stored | {"subdirectory": None}}
    assert (
        from_dict(
            RenamedSource,
            validate_settings(select_settings(stored | {"repository": "x"}, RenamedSource), RenamedSource),
        )
        == source
    )
    assert override_fields(source, {"commit": "e"}).revision == "e"


def test_an_object_without_declared_keys_is_neither_hashed_nor_stored(tmp_path):
    @dataclass
    class Undeclared:
        width: int = 1

    with pytest.raises(TypeError, match="declares no stored keys"):
        compute_fingerprint([Undeclared()])
    with pytest.raises(TypeError, match="declares no stored keys"):
        write_manifest(tmp_path / "manifest.json", {"value": Undeclared()})


@pytest.mark.parametrize(
    ("overrides", "message"),
    [({"widht": 8}, "did you mean 'width'"), ({"width": "8"}, "width"), ({"width": 0}, "^width must be at least 1")],
)
def test_an_invalid_field_is_an_input_error(overrides, message):
    with pytest.raises(InputError, match=message):
        override_fields(TransformerConfig(32, 2, 64, 2, 1), overrides)


def test_every_field_of_a_stored_type_declares_its_key():
    sources = [path.read_text(encoding="utf-8") for path in (ROOT / "src").rglob("*.py")]
    declarations = [
        ast.unparse(statement)
        for source in sources
        if "msgspec" in source
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.ClassDef) and any(ast.unparse(base).endswith("Struct") for base in node.bases)
        for statement in node.body
        if isinstance(statement, ast.AnnAssign)
    ]
    assert declarations
    assert [declaration for declaration in declarations if "field(name=" not in declaration] == []
