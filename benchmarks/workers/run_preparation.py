"""Time and peak private memory of corpus preparation, on Linux. Arguments: PREFIX SRC TGT OUTPUT_DIRECTORY."""

import ctypes
import re
import sys
import time
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from threading import Event, Thread

from longtail.corpus.files import Corpus
from longtail.corpus.prepared import PreparedCorpus, prepare
from longtail.corpus.tokens import TokenPairs
from longtail.text.lines import read_lines
from longtail.text.vocabulary import train_vocabulary
from longtail.training.batches import BatchStream


def get_private_megabytes() -> float:
    """Return the anonymous resident memory. Mapped files are excluded, because the kernel can evict their pages."""
    return int(re.search(r"RssAnon:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


@contextmanager
def measure_block(name: str):
    """Print the time of the block called `name`, and the peak increase of private memory in it."""
    ctypes.CDLL(None).malloc_trim(0)
    is_finished = Event()
    start_time = time.perf_counter()
    samples = [get_private_megabytes()]

    def sample_memory() -> None:
        while not is_finished.wait(0.01):
            samples.append(get_private_megabytes())

    Thread(target=sample_memory, daemon=True).start()
    yield
    is_finished.set()
    increase = max(*samples, get_private_megabytes()) - samples[0]
    print(f"{name}: {time.perf_counter() - start_time:.0f} s, {increase:.0f} MB more")


def main() -> None:
    prefix, src, tgt, output_path = sys.argv[1:]
    languages = src, tgt
    directory = Path(output_path)
    directory.mkdir()
    with measure_block("cleaning"):
        prepare(Corpus.find(prefix, *languages), None, {}, languages, directory)
    corpus = PreparedCorpus(directory)
    with measure_block("vocabulary"):
        vocabulary = train_vocabulary(chain(*map(read_lines, corpus.train.files)), 2 * corpus.size, 8000, seed=1)
    with measure_block("token arrays"):
        raw = TokenPairs.write(directory, corpus.train, vocabulary)
    with measure_block("an epoch of batches, both directions"):
        batches = BatchStream([raw, raw.swapped()], 8192, seed=1, stage=0)
        assert sum(len(batches[index].source) for index in range(len(batches))) == 2 * corpus.size


if __name__ == "__main__":
    main()
