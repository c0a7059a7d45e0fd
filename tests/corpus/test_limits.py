"""Past a limit the answer is a refusal, within a cap on memory and on processor time."""

import gzip
import subprocess
import sys

from formats import archive, parquet, save, tmx

CAPPED = """
import resource, sys
import longtail, pyarrow.parquet
from longtail.corpus.profiling import learn_profiles
from longtail.corpus.reading import open_corpus
from longtail.protection.processor import TextProcessor

resource.setrlimit(resource.RLIMIT_DATA, (900 << 20,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (60,) * 2)
for path in sys.argv[1:]:
    try:
        list(open_corpus(path, ("en", "de")))
    except longtail.InputError as error:
        print(error)

processor = TextProcessor.create(("en", "de"), learn_profiles([("The dog runs.", "Der Hund rennt.")], ("en", "de"))[0])
for unit in ("a", "A", "<a ", "<b>a", "{", "%", "a.", "1,", "a@", "http://)", "Ab-", "🦉 a ", "a. B", "[", "“a",
             "(", "* ", "a&b ", "<code>", "{a", "`a", "1 cm ", "a<b>", "{n, plural, one {", "!", "- ", "_a ", "zq "):
    parts = processor.preprocess("a " + unit * (60_000 // len(unit)))
    processor.join_parts(parts, [processor.postprocess(part, "x") for part in parts if not isinstance(part, str)])
"""


def test_oversized_input_is_refused_and_odd_lines_take_little_time(tmp_path):
    def endless(start, unit):
        return gzip.compress(start) + gzip.compress(unit * ((8 << 20) // len(unit))) * 250  # 2 GB

    laughs = '<!DOCTYPE tmx [<!ENTITY a "aaaa"><!ENTITY b "&a;&a;&a;&a;">]>'
    files = {
        "line.tsv.gz": (endless(b"", b"a"), "1,048,576 characters"),
        "cell.csv.gz": (endless(b'en,de\n"', b"a" * 99 + b"\n"), "limit"),
        "text.tmx.gz": (endless(b"<tmx><tu><tuv><seg>", b"a"), "16 MiB"),
        "tag.tmx.gz": (endless(b'<tmx a="', b"a"), "16 MiB"),
        "wide.tmx.gz": (endless(b"<tmx><tu>", b"<a/>"), "200,000 elements"),
        "deep.xlf.gz": (endless(b"", b"<a>"), "200 deep"),
        "whole.po.gz": (endless(b"", b"#\n"), "256 MiB"),
        "laughs.tmx": (tmx({"en": "&b;", "de": "b"}, head=laughs), "never expanded"),
        "deep.jsonl": ('{"a":' * 100_000, "not valid JSON"),
        "line.zip": (archive(**{"a.en": "a" * (8 << 20), "a.de": "b"}), "1,048,576 characters"),
        "cell.parquet": (parquet([{"en": "a" * (40 << 20), "de": "b"}]), "limit"),
    }
    paths = [save(tmp_path, {name: content}) for name, (content, _) in files.items()]
    result = subprocess.run([sys.executable, "-c", CAPPED, *paths], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    for (name, (_, cause)), line in zip(files.items(), result.stdout.splitlines(), strict=True):
        assert name in line
        assert cause in line
