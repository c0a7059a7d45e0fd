"""CTranslate2 and SentencePiece as their documentation shows them, text to text. The argument is an export."""

import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial

import ctranslate2
import sentencepiece
from protocol import read_request, send_response, time_translation


@cache
def load_tokenizer():
    return sentencepiece.SentencePieceProcessor(f"{sys.argv[1]}/vocabulary.model")


@cache
def load_translator(inter: int, intra: int):
    """Loaded in a temporary thread, because the loading thread's OpenMP team would compete with the translator's."""
    create = partial(ctranslate2.Translator, sys.argv[1], compute_type="int8", inter_threads=inter, intra_threads=intra)
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(create).result()


def translate(lines, inter, intra, batch, force_length, **options):
    """If `force_length`, every hypothesis is as long as the mean source of its batch."""
    tokenizer = load_tokenizer()
    is_single = len(lines) == 1  # given a list, SentencePiece starts a thread
    sources = [tokenizer.encode(lines[0], out_type=str)] if is_single else tokenizer.encode(lines, out_type=str)
    translate_batch = partial(load_translator(inter, intra).translate_batch, **options)
    if force_length:
        sources.sort(key=len, reverse=True)
        futures = []
        for start in range(0, len(sources), batch):
            rows = sources[start : start + batch]
            length = round(sum(map(len, rows)) / len(rows)) + 1
            futures += translate_batch(rows, min_decoding_length=length, max_decoding_length=length, asynchronous=True)
        results = [future.result() for future in futures]
    else:
        results = translate_batch(sources, max_batch_size=batch)
    hypotheses = [result.hypotheses[0] for result in results]
    return [tokenizer.decode(hypotheses[0])] if is_single else tokenizer.decode(hypotheses)


def main() -> None:
    while True:
        request = read_request()
        lines, one_by_one = request.pop("lines"), request.pop("one_by_one")
        translate(lines[:2], **request)  # warm-up
        send_response(**time_translation(partial(translate, **request), lines, one_by_one))


if __name__ == "__main__":
    main()
