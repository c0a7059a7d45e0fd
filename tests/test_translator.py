import pytest
from release import EXPECTED, extract_release

from longtail import InputError, Translator

OVERRIDES = {
    "autoregressive": {"beam": 1},
    "ctc": {"blank_penalty": 5.0},
    "mask-predict": {"passes": 1, "length_beam": 1},
    "levenshtein": {"passes": 1},
}


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    return extract_release(tmp_path_factory.mktemp("release"))


@pytest.mark.parametrize("kind", ["model", "export"])
@pytest.mark.parametrize("family", OVERRIDES)
def test_options_of_a_call_equal_options_of_the_constructor_and_do_not_persist(release, family, kind):
    student, options = EXPECTED["students"][family], OVERRIDES[family]
    path = release / (student["model"] if kind == "model" else student["exports"][0])
    lines = [*student["translations"], "unknown words in a long foreign line"]
    translator = Translator(path)
    default_results = translator.translate_scored(lines)
    expected = Translator(path, **options).translate_scored(lines)
    assert expected != default_results
    assert translator.translate_scored(lines, **options) == expected
    assert translator.translate(lines, **options) == [translation.text for translation in expected]
    assert translator.translate_scored(lines) == default_results


def test_invalid_options_of_a_call_are_refused(release):
    translator = Translator(release / EXPECTED["students"]["autoregressive"]["exports"][0])
    with pytest.raises(InputError, match="no option 'passes'"):
        translator.translate(["text"], passes=2)
    with pytest.raises(InputError, match="beam must be"):
        translator.translate(["text"], beam=0)
