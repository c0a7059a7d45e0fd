import pytest
from formats import save

from longtail.decoding.arrays import Hypothesis
from longtail.documents.formats import read_document
from longtail.documents.segments import translate_segments
from longtail.inference.text import Engine, TextTranslator
from longtail.protection.markup import find_markup
from longtail.text.vocabulary import EOS, train_vocabulary


def uppercase_line(line):
    """Uppercase the text of `line`, and leave its markup unchanged as the text processor does."""
    characters = [character.upper() for character in line]
    for span in find_markup(line):
        characters[span.start : span.end] = line[span.start : span.end]
    return "".join(characters)


@pytest.fixture
def fill(tmp_path):
    """Fill a file with a function from line to line. `fill.lines` and `fill.summary` describe the last call."""

    def fill_document(name, content, translate_line=uppercase_line, languages=("en", "de")):
        def translate_lines(lines):
            fill_document.lines += lines
            return list(map(translate_line, lines))

        document = read_document(save(tmp_path, {name: content}), languages)
        fill_document.lines, fill_document.summary = [], document.format_summary()
        output = document.serialize(translate_segments(document.segments, translate_lines))
        return output if isinstance(content, bytes) else output.decode()

    return fill_document


@pytest.fixture(scope="session")
def wrap_model():
    """Put the text processor around a stand-in model, which is a function from text to text."""
    vocabulary = train_vocabulary(["one two three four five six seven eight nine"] * 5, 5, 400, seed=1)

    def build_translator(model):
        def search(source, limits):
            texts = [model(vocabulary.decode(row[row > EOS].tolist())) for row in source]
            return [Hypothesis(token_ids, 0.0, 1) for token_ids in vocabulary.encode(texts)]

        translator = TextTranslator(Engine(search, batch_tokens=512), vocabulary, length_ratio=2.0)
        return lambda line: translator.translate([line])[0].text

    return build_translator
