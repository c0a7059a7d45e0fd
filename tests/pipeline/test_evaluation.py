import shutil
from types import SimpleNamespace

import pytest
from toy import read_pairs

from longtail.pipeline import evaluation
from longtail.pipeline.graph import ModelArtifact
from longtail.pipeline.store import ArtifactStore


@pytest.mark.parametrize(("turns", "speed"), [([0.5, 0.1, 0.2], 300), ([0.9, 0.6], 50), ([2.0], 15)])
def test_a_pause_in_a_short_turn_does_not_count_as_a_models_speed(
    finished, corpus, tmp_path, monkeypatch, turns, speed
):
    clock = [time for turn in turns for time in (0, turn)]
    monkeypatch.setattr(evaluation, "time", SimpleNamespace(perf_counter=lambda: clock.pop(0)))
    with ArtifactStore.open(tmp_path) as store:
        shutil.copytree(finished[0] / finished[1]["models"]["student"], tmp_path / "models/student")
        result = evaluation.translate_pairs(
            "", ModelArtifact("models/student"), read_pairs(corpus / "test"), "cpu", store
        )
    assert (result["sentences_per_second"], clock) == (speed, [])
