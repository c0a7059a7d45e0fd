import re
from xml.etree import ElementTree

import pytest
from formats import save, xliff1, xliff2
from toy import SHARED, needs_shared

from longtail.corpus.reading import open_corpus
from longtail.corpus.units import DropReason
from longtail.protection.codes import CODE_PATTERN, parse_code
from longtail.protection.spans import Kind

STATE = 'state="needs-review-translation"'


def build_unit(source, target="", attributes=""):
    return xliff1(f"<trans-unit{attributes}><source>{source}</source>{target}</trans-unit>")


def find_targets(output):
    return re.findall(r"<target[^>]*>(.*?)</target>", output, re.DOTALL)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "iso-8859-1"])
def test_only_empty_targets_change(fill, encoding):
    inline = '<g id=\'1\' x=\'>\'>{}</g><x id="2"/> <bpt id="3">&lt;b></bpt>{}<ept id="3">&lt;/b></ept>'
    source, translation = inline.format("a", "b"), inline.format("A", "B")
    targets_by_unit = {
        "<trans-unit><source>a</source><target  >b</target></trans-unit><!-- é -->": "",
        "<trans-unit translate='no'><source>a</source></trans-unit>": "",
        "<trans-unit>\n <source> é &amp; b</source>@<note/></trans-unit>": f"\n <target {STATE}> É &amp; B</target>",
        f"<trans-unit><source>{source}</source>@</trans-unit>": f"<target {STATE}>{translation}</target>",
    }
    declaration = f'<?xml version="1.0" encoding="{encoding}"?>'
    last_unit = "<trans-unit><source>c</source>{}</trans-unit>"
    content = "".join(targets_by_unit).replace("@", "") + last_unit.format("<target state='new' xml:lang='de' />")
    expected = "".join(unit.replace("@", target) for unit, target in targets_by_unit.items())
    expected += last_unit.format(f"<target xml:lang='de' {STATE}>C</target>")
    content, expected = ((declaration + xliff1(units)).encode(encoding) for units in (content, expected))
    assert fill("a.xlf", content) == expected
    assert fill.summary == "filled 3 units, skipped 2 (1 already translated, 1 not translatable)"


def test_xliff_2_gets_a_segment_state_and_a_target_language(fill, tmp_path):
    source = '<source>a <pc id="1">b</pc><ph id="2"/></source>'
    translated = "<segment><source>a</source><target>b</target></segment>"
    output = fill("a.xliff", xliff2(f'{translated}<segment state="initial">{source}</segment>', 'srcLang="en"'))
    start_tag = '<segment state="translated" subState="longtail:needs-review">'
    assert output == xliff2(
        f'{translated}{start_tag}{source}<target>A <pc id="1">B</pc><ph id="2"/></target></segment>'
    )
    units = open_corpus(save(tmp_path, {"b.xliff": output}), ("en", "de")).units()
    assert [unit.drop_reason for unit in units] == [DropReason.KEPT, DropReason.FUZZY]


def test_segment_markers_and_line_breaks_separate_lines(fill):
    fill("a.xlf", build_unit('<mrk mtype="seg">The dog.</mrk> <mrk mtype="seg">The cats<x ctype="lb"/>Go home.</mrk>'))
    assert fill.lines == ["The dog.", "The cats", "Go home."]


@pytest.mark.parametrize(
    ("attributes", "source", "expected"),
    [
        ("", "\n  a man rides\n    a bike\n", "\n  A MAN RIDES A BIKE\n"),
        ("", "a <g>red\n bike</g>\n is\n\nhere", "A <g>RED BIKE</g> IS\n\nHERE"),
        ("", "a man&#10;a bike", "A MAN&#10;A BIKE"),
        (' xml:space="preserve"', "a man\n  a bike", "A MAN\n  A BIKE"),
    ],
)
def test_a_wrapped_sentence_is_one_line_unless_space_is_preserved(fill, attributes, source, expected):
    assert find_targets(fill("a.xlf", build_unit(source, attributes=attributes))) == [expected]
    crlf_output = fill("a.xlf", build_unit(source, attributes=attributes).replace("\n", "\r\n"))
    assert find_targets(crlf_output) == [expected.replace("\n", "\r\n")]


@pytest.mark.parametrize("bar", ["|", "&#124;", "&#x7C;", "&amp;#124;"])
def test_a_character_reference_keeps_its_spelling(fill, bar):
    assert find_targets(fill("a.xlf", build_unit(f"one dog{bar}two dogs"))) == [f"ONE DOG{bar}TWO DOGS"]


def test_machine_output_is_never_approved(fill):
    content = build_unit("a", '<target state-qualifier="exact-match"/>', ' approved="yes" m:confirmed="1"')
    target = f'<target state-qualifier="mt-suggestion" {STATE}>A</target>'
    assert fill("a.xlf", content) == build_unit("a", target, ' approved="no" m:confirmed="0"')


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (build_unit("a", attributes=' mq:locked="locked"'), "locked"),
        (build_unit("a", attributes=' m:locked="true"'), "locked"),
        (build_unit("a", '<target state="x-locked"/>'), "locked"),
        (build_unit("a", '<sdl:seg-defs><sdl:seg id="1" locked="true"/></sdl:seg-defs>'), "locked"),
        (xliff2('<segment state="initial" subState="tool:locked"><source>a</source></segment>'), "locked"),
        (xliff1('<group translate="no"><trans-unit><source>a</source></trans-unit></group>'), "not translatable"),
        (build_unit("a", '<target state="final"/>'), "empty but final"),
        (build_unit("a", '<target state="new">b</target>'), "with a draft"),
        (build_unit("a", '<target state="translated">a</target>'), "already translated"),
        (build_unit("a", "<target>a</target>"), "with the source as target and no state"),
        (build_unit(" "), "without source text"),
    ],
)
def test_a_skipped_unit_is_unchanged_and_counted(fill, content, reason):
    assert fill("a.xlf", content) == content
    assert fill.summary == f"filled 0 units, skipped 1 (1 {reason})"


@pytest.mark.parametrize(
    "content",
    [
        build_unit('a <x id="1"/>', '<target state="new">a <x id="1"/></target>', ' m:locked="false"'),
        build_unit('a <x id="1"/>', '<target state="needs-translation">a\n <x id="1"/></target>'),
        xliff2('<segment state="initial"><source>a <x id="1"/></source><target>a <x id="1"/></target></segment>'),
    ],
)
def test_an_untranslated_copy_of_the_source_is_filled(fill, content):
    assert find_targets(fill("a.xlf", content)) == ['A <x id="1"/>']
    assert fill.summary == "filled 1 unit, skipped 0"


def test_empty_segment_markers_are_filled_unless_locked(fill):
    markers = '<g id="1"><mrk mtype="seg" mid="1">%s</mrk></g> <mrk mtype="seg" mid="2">%s</mrk>'
    statuses = '<sdl:seg-defs><sdl:seg id="1" conf="Translated"/><sdl:seg id="2" locked="true"/></sdl:seg-defs>'
    content = f"<seg-source>{markers % ('a', 'b')}</seg-source><target>{markers % ('', '')}</target>{statuses}"
    output = fill("a.sdlxliff", xliff1(f"<trans-unit>{content}</trans-unit>"))
    assert find_targets(output) == [markers % ("A", "")]
    assert statuses.replace("Translated", "Draft") in output


@pytest.mark.parametrize(
    "expected",
    [
        ['A <mrk id="1" translate="no">b <pc id="2">c</pc></mrk> D'],
        ['A <mrk mtype="protected">b &amp; c</mrk> D'],
        ['A <sm id="1" translate="no"/>b<em startRef="1"/> D'],
        ['A <sm id="1" translate="no"/>b', "c", '<pc id="2">d<em startRef="1"/> E</pc>'],
        ['<mrk id="1" translate="no">a <mrk id="2" translate="yes">B</mrk> c</mrk>'],
    ],
)
def test_translate_annotations_apply_across_segments(fill, expected):
    sources = [re.sub(r"\b[A-E]\b", lambda match: match[0].lower(), text) for text in expected]
    content = xliff2("".join(f"<segment><source>{source}</source></segment>" for source in sources))
    assert find_targets(fill("a.xlf", content)) == expected


@pytest.mark.parametrize(
    "source",
    [
        'a <x id="START_TAG_SPAN_1"/>b<x id="CLOSE_TAG_SPAN"/> <x id="INTERPOLATION"/>',
        'a <bpt id="1" rid="r">[</bpt>b<ept id="2" rid="r">]</ept> <ph id="3">%s</ph>',
        'a <sc id="1"/>b<ec startRef="1"/> <ph id="2"/>',
    ],
)
def test_two_halves_are_a_pair_of_codes(fill, source):
    fill("a.xlf", build_unit(source))
    opening, closing, value = map(parse_code, CODE_PATTERN.findall(fill.lines[0]))
    assert (opening, closing, value) == ((Kind.OPEN, opening[1]), (Kind.CLOSE, opening[1]), (Kind.NAME, ""))


@pytest.mark.parametrize(
    "source",
    [
        '<g id="1">a <g id="2">b c</g><x ctype="lb"/>d</g>',
        '<ph id="1" canReorder="firstNo"/> a <ph id="2" canReorder="no"/>',
    ],
)
def test_codes_that_must_not_move_keep_their_order(fill, source):
    output = fill("a.xlf", build_unit(source), lambda line: " ".join(reversed(line.split())))
    assert re.findall("<.*?>", find_targets(output)[0]) == re.findall("<.*?>", source)


def test_the_output_is_well_formed_whatever_the_model_writes(fill, wrap_model):
    model = wrap_model(lambda text: "< & ]]> " + " ".join(reversed(text.split())))
    output = fill("a.xlf", build_unit('one <g id="1">two <g id="2">three</g></g> <x id="3"/> four'), model)
    target = ElementTree.fromstring(output).find(".//{*}target")
    assert [element.get("id") for element in target.iter()] == [None, "1", "2", "3"]
    assert {"<", "&"} <= set("".join(target.itertext()))


@needs_shared
@pytest.mark.parametrize("name", ["focus-ios.en-de.xliff", "symfony-validators.en-de.xlf"])
def test_real_files(fill, name):
    content = (SHARED / "formats" / name).read_bytes()
    assert fill(name, content) == content
    targets = re.compile(rb"\s*<target.*?</target>", re.DOTALL)
    output = fill(name, targets.sub(b"", content))
    assert targets.sub(b"", output) == targets.sub(b"", content)
    assert len(ElementTree.fromstring(output).findall(".//{*}target")) == len(targets.findall(content))
