import re
import shutil
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from longtail.documents.document import build_segment
from longtail.documents.format_strings import FormatString
from longtail.documents.segments import translate_segments
from longtail.protection.codes import CODE_PATTERN
from longtail.protection.spans import Kind

# By flag, directives that are valid together in one string, separated by two spaces.
DIRECTIVES = {
    "c": "% d  %td  %-8.*s  %'lld  %#x  %<PRIu64>  %m  %zu  %Lf",
    "possible-c": "%2$s  %1$*3$d",
    "objc": "%@  %ld",
    "python": "%(first name)s  %(a(b))-5d  %(x).2f",
    "python-brace": "{title:>{width}}  {0.a[1]}  {b:}",
    "java": "{0}  {1,number,#.##}  {2,date,short}",
    "java-printf": "%,d  %<s  %1$(.2f  %2$tY",
    "csharp": "{0,-10:N2}  {1}",
    "javascript": "%j  %05d",
    "ruby": "%<count>d  %{name}  %-5<x>.1f",
    "php": "%'*10s  %05d  %b",
    "perl": "%vd  %*3$d  %_",
    "perl-brace": "{name}  {x1}",
    "qt": "%1  %L2",
    "qt-plural": "%n  %Ln",
    "kde": "%1  %2",
    "kde-kuit": "<link url='%1'>  %2  </link>",
    "sh": "$name  ${other}",
    "boost": "%1%  %|2$5|  %3$d",
    "lua": "%q  %5.1f",
    "awk": "%c  %5i",
    "tcl": "%ld  %s",
    "elisp": "%S  %d",
    "librep": "%^5d  %s",
    "lisp": "~A  ~5,'0D  ~:P",
    "scheme": "~a  ~s",
    "smalltalk": "%1  %2",
    "ycp": "%1  %2",
    "object-pascal": "%0:s  %1:-5d",
    "gcc-internal": "%<  %qD  %>  %.*s",
    "gfc-internal": "%C  %L",
}
SYNTAX_TEXT = st.lists(st.sampled_from([*"%'{}\\$~ a1", "%s", "{0}", "''"])).map("".join)


def build_source(flag):
    return "the dog " + " and ".join(DIRECTIVES[flag].split("  ")) + " runs"


def translate_string(text, flags, translate_line):
    source = FormatString.parse(text, flags.split())
    (translation,) = translate_segments([source.segment], lambda lines: list(map(translate_line, lines)))
    return source.serialize(translation)


@pytest.mark.parametrize("flag", DIRECTIVES)
def test_the_flag_selects_the_grammar(flag):
    source = FormatString.parse(build_source(flag), ["fuzzy", f"{flag}-format"])
    assert [code.markup for code in source.directives] == DIRECTIVES[flag].split("  ")
    assert source.serialize(source.segment) == build_source(flag)


@pytest.mark.parametrize(
    ("text", "flag"),
    [
        ("5% done", "no-c-format"),
        ("5% done", "future-format"),
        ("5% done", "c"),
        ("%s is 5%", "c-format"),
        ("{a", "csharp-format"),
    ],
)
def test_other_flags_and_invalid_strings_are_plain_text(text, flag):
    source = FormatString.parse(text, [flag])
    assert source.segment == (text,)
    assert source.serialize(("% {",)) == "% {"


@pytest.mark.parametrize(
    ("flags", "text", "model_input", "model_output", "expected"),
    [
        ("c-format", "%s is 9%% done", "@ is 9% done", "@ 9 % fertig", "%s 9 %% fertig"),
        ("c-format objc-format", "%s 9%%", "@ 9%", "@ %", "%s %%"),
        ("python-format python-brace-format", "%(a)s or {b} {{", "@ or @ {", "@ % @ }", "%(a)s %% {b} }}"),
        ("python-brace-format", "a {{b}} {first name!r}", "a {b} @", "{@}", "{{{first name!r}}}"),
        ("java-format", "{0} can''t '{'go'}'", "@ can't {go}", "l'@ {}'", "l''{0} '{}'''"),
        ("lisp-format", "~a is ~~5", "@ is ~5", "@ ~", "~a ~~"),
        ("qt-format", "%1 is 5%", "@ is 5%", "@2 %3 %", "%1 2 % 3 %"),
        ("perl-brace-format", "a {b}", "a @", "{x} @ {", "{ x} {b} {"),
        ("sh-format", "the $dir", "the @", "$x @s", "x $dir s"),
        ("c-format", "see 0x%x or 0%o or 1%s", "see @ or @ or @", "@, @, @", "0x%x, 0%o, 1%s"),
        ("c-format", "v%d.%d took %dms at %d%% in %s/%s", "@ took @ at @ in @", "@ @ @ @", "v%d.%d %dms %d%% %s/%s"),
        ("c-format", "%d file%s", "@ file@", "@ Datei@", "%d Datei%s"),
        ("c-format", "a \x1b[%dmred\x1b[0m\a dog", "a @red@@ dog", "ein @roter@@", "ein \x1b[%dmroter\x1b[0m\a"),
    ],
)
def test_the_model_reads_plain_text_and_its_output_is_escaped(flags, text, model_input, model_output, expected):
    def translate_line(line):
        assert CODE_PATTERN.sub("@", line) == model_input
        codes = iter(CODE_PATTERN.findall(line))
        return re.sub("@", lambda _: next(codes), model_output)

    assert translate_string(text, flags, translate_line) == expected


@given(SYNTAX_TEXT, SYNTAX_TEXT)
def test_escaped_text_formats_as_itself(before, after):
    def serialize(text, flag):
        source = FormatString.parse(text, [flag])
        return source.serialize(build_segment([before, *source.directives, after]))

    assert serialize("%s", "python-format") % "x" == f"{before}x{after}"
    assert serialize("{0}", "python-brace-format").format("x") == f"{before}x{after}"
    java = FormatString.parse(serialize("{0}", "java-format"), ["java-format"])
    assert java.segment == build_segment([before, *FormatString.parse("{0}", ["java-format"]).directives, after])


def test_counts_are_numbers_and_only_positional_directives_are_ordered():
    codes = FormatString.parse("%s %d %(count)s %(account)s %2$s {} {a}", ["javascript-format", "rust-format"])
    assert [code.markup for code in codes.directives if code.kind == Kind.NUMBER] == ["%d", "%(count)s"]
    assert [code.markup for code in codes.directives if code.is_ordered] == ["%s", "%d", "{}"]


def test_the_branches_of_a_java_choice_are_translated():
    text = "see {0,choice,0#no dog|1<{0,number} dogs} now"
    expected = "see l''|# {0,choice,0#no dog l’|1<{0,number} dogs l’} now l''|#"
    assert translate_string(text, "java-format", lambda line: f"{line} l'|#") == expected


def test_a_positional_directive_inside_a_tag_keeps_its_order():
    def move_last_word_first(line):
        *words, last = line.split(" ")
        return " ".join([last, *words])

    text = '<a href="%s">red dog</a> %d'
    assert translate_string(text, "c-format", move_last_word_first) == '<a href="%s">dog red</a> %d'
    named = '<a href="%(url)s">dog</a> %(n)d'
    assert translate_string(named, "python-format", move_last_word_first) == '%(n)d <a href="%(url)s">dog</a>'


@pytest.mark.skipif(not shutil.which("msgfmt"), reason="needs GNU gettext")
@pytest.mark.parametrize("syntax", ["", "% ' { } \\ $ ~ < \"", "%s %1 {x} $x ~a %", "{"])
def test_msgfmt_accepts_whatever_the_model_writes(fill, wrap_model, syntax):
    header = 'msgid ""\nmsgstr "Content-Type: text/plain; charset=UTF-8\\n"\n'
    entries = [f'\n#, {flag}-format\nmsgid "\\n{flag} {build_source(flag)}\\n"\nmsgstr ""\n' for flag in DIRECTIVES]
    model = wrap_model(lambda text: syntax.join(["", *reversed(text.split()[1:]), ""]))
    output = fill("a.po", header + "".join(entries), model).replace("#, fuzzy,", "#,")
    result = subprocess.run(["msgfmt", "-c", "--statistics", "-o-", "-"], input=output.encode(), capture_output=True)
    assert result.returncode == 0, result.stderr.decode()
    assert f"{len(DIRECTIVES)} " in result.stderr.decode().splitlines()[-1]
