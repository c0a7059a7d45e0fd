"""`longtail.Translator` in its own process, like the peers. The argument is a model directory."""

import sys
from statistics import fmean

from protocol import read_request, send_response, time_translation

import longtail


def main() -> None:
    longtail.configure_process()
    translator = longtail.Translator(sys.argv[1])
    while True:
        request = read_request()
        translator.translate(request["lines"][:2])  # warm-up
        result = time_translation(translator.translate_scored, **request)
        outputs = [translation.text for translation in result["outputs"]]
        passes = fmean(translation.passes for translation in result["outputs"])
        send_response(seconds=result["seconds"], outputs=outputs, passes=passes)


if __name__ == "__main__":
    main()
