"""A worker's side of a benchmark: one JSON request on each line of stdin, and one JSON response line for each."""

import json
import os
import sys
import time

_responses = os.fdopen(os.dup(1), "w")
os.dup2(2, 1)  # the peers print their logs on stdout


def read_request() -> dict:
    """Return the next request, or exit at the end of stdin."""
    line = sys.stdin.readline()
    if not line:
        os._exit(0)
    return json.loads(line)


def send_response(**response) -> None:
    """Write `response` as one line of JSON."""
    print(json.dumps(response), file=_responses, flush=True)


def time_translation(translate, lines: list[str], one_by_one: bool) -> dict:
    """Return the "outputs" and the "seconds" of `translate` on `lines`, with one call per line if `one_by_one`."""
    start_time = time.perf_counter()
    outputs = [translate([line])[0] for line in lines] if one_by_one else translate(lines)
    return {"seconds": time.perf_counter() - start_time, "outputs": outputs}


class StepTimer:
    """Times the steps of a peer's training loop, and blocks that loop until more steps are requested."""

    def __init__(self) -> None:
        self._start(step_count=1)

    def record_step(self, token_count: int, model, translate) -> None:
        """Count a step of `token_count` target tokens. After the last one, serve requests with `translate`."""
        self._remaining_steps -= 1
        self._token_count += token_count
        if self._remaining_steps:
            return
        seconds = time.perf_counter() - self._start_time
        parameter_count = sum(parameter.numel() for parameter in model.parameters())
        send_response(seconds=seconds, tokens=self._token_count, parameters=parameter_count)
        while "steps" not in (request := read_request()):
            send_response(**translate(**request))
        model.train()
        self._start(request["steps"])

    def _start(self, step_count: int) -> None:
        self._remaining_steps = step_count
        self._token_count = 0
        self._start_time = time.perf_counter()
