import pytest

from longtail.corpus.profiling import learn_profiles
from longtail.protection.processor import TextProcessor

PAIRS = [
    ("The dog sleeps, and the cats don't.", "Der Hund schläft, und die Katzen nicht."),
    ("Hello! Go home by the red boat?", "Hallo! Fahr mit dem roten Boot nach Hause?"),
    ("See the man pay for the house in the US.", "Sieh den Mann das Haus in den USA bezahlen."),
    (
        "It is ready: 1,200 men walk 3.5 miles on the 4th day.",
        "Es ist bereit: 1.200 Männer gehen am 4. Tag 3,5 Meilen.",
    ),
    ("Hi, thanks, your boat sank with version 2.5 of it.", "Hallo, danke, dein Boot sank mit Version 2.5 davon."),
    ('A quick fox (jumping) - lazy "zebra".', 'Ein schneller Fuchs (springend) - faules "Zebra".'),
    ("A woman saves the file in a bicycle exit.", "Eine Frau speichert die Datei in einem Ausgang."),
] * 25 + [("The man is Tolkien.", "Der Mann ist Tolkien.")]


class Pipeline:
    """A text processor around a stand-in for a model, which is any function from text to text."""

    def __init__(self, processor):
        self.processor, self.inputs = processor, []

    def __call__(self, line, model=str):
        parts = self.processor.preprocess(line)
        sentences = [part for part in parts if not isinstance(part, str)]
        self.inputs = [sentence.text for sentence in sentences]
        translations = [self.processor.postprocess(sentence, model(sentence.text)) for sentence in sentences]
        fallbacks = [sentence.render_untranslated() for sentence in sentences]
        return self.processor.join_parts(
            parts, [text or source for text, source in zip(translations, fallbacks, strict=True)]
        )


@pytest.fixture(scope="session")
def profiles():
    return learn_profiles(PAIRS, ("en", "de"))


@pytest.fixture(scope="session")
def create_pipeline():
    return Pipeline


@pytest.fixture(scope="session")
def english(profiles):
    return Pipeline(TextProcessor.create(("en", "de"), profiles[0]))


@pytest.fixture(scope="session")
def german(profiles):
    return Pipeline(TextProcessor.create(("de", "en"), profiles[1]))
