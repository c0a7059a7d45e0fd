"""A user's package adds a model family and a corpus filter, as docs/architecture.md shows."""

import re
import sys
from dataclasses import replace

import pytest
from toy import ROOT, assert_nonempty_hypotheses, build_quick_config

import longtail
from longtail import InputError, plugins
from longtail.corpus import filters
from longtail.decoding import families
from longtail.decoding.families import get_family

SECTION = (ROOT / "docs" / "architecture.md").read_text().partition("## Adding a model family")[2]
PLUGIN_SOURCE, MODEL_SOURCE = re.findall(r"```python\n(.*?)```", SECTION, re.DOTALL)[:2]


@pytest.fixture
def plugin_directory(tmp_path, monkeypatch):
    """Install the documented plugin, with registries that are restored after the test."""
    directory = tmp_path / "site-packages"
    dist_info = directory / "my_plugin-1.0.dist-info"
    dist_info.mkdir(parents=True)
    (dist_info / "METADATA").write_text("Name: my_plugin\nVersion: 1.0\n")
    (dist_info / "entry_points.txt").write_text("[longtail.plugins]\nmy_plugin = my_plugin\n")
    (directory / "my_plugin.py").write_text(PLUGIN_SOURCE)
    (directory / "my_model.py").write_text(MODEL_SOURCE)
    monkeypatch.syspath_prepend(directory)
    monkeypatch.setattr(plugins, "_is_loaded", False)
    monkeypatch.setattr(families, "_registered_families", {})
    monkeypatch.setattr(filters, "_registered_filters", {})
    yield directory
    for name in ("my_plugin", "my_model"):
        sys.modules.pop(name, None)


def test_a_plugin_and_its_model_class_are_imported_only_when_needed(plugin_directory):
    get_family("ctc")
    assert "my_plugin" not in sys.modules
    family = get_family("word-dropout")
    assert "my_model" not in sys.modules
    assert family.load_model_class().__name__ == "WordDropoutModel"


def test_a_plugin_can_register_a_filter(plugin_directory):
    source = "import longtail\nlongtail.register_filter('has_url', lambda texts, _: '://' in texts[0], version=3)\n"
    (plugin_directory / "my_plugin.py").write_text(source)
    assert filters.get_filter_versions() == [("has_url", 3)]


def test_a_family_without_an_export_finishes_a_run(plugin_directory, corpus, tmp_path):
    report = longtail.run(build_quick_config(corpus, tmp_path / "run", student="word-dropout", recipe="kd"))
    assert longtail.Translator(tmp_path / "run").info.family == "word-dropout"
    assert not report.get("export")
    assert_nonempty_hypotheses(tmp_path / "run", corpus)
    with pytest.raises(InputError, match="has no export_engine"):
        longtail.export_model(tmp_path / "run", tmp_path / "export")


def test_a_broken_plugin_is_named_every_time(plugin_directory):
    (plugin_directory / "my_plugin.py").write_text("import a_missing_module\n")
    for _ in range(2):
        with pytest.raises(InputError, match=r"plugin 'my_plugin'.*a_missing_module"):
            get_family("word-dropout")


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({}, "name of a built-in model family"),
        ({"name": "My Family"}, "lower-case"),
        ({"name": "mine", "model_class": object}, "model_class must be a string"),
        ({"name": "mine", "default_options": {}}, "default_options must be"),
        ({"name": "mine", "onnx_graphs": None}, "onnx_graphs"),
    ],
)
def test_an_invalid_family_is_rejected(overrides, message):
    with pytest.raises(InputError, match=message):
        longtail.register_family(replace(get_family("ctc"), **overrides))
