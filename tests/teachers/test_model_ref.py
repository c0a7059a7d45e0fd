import huggingface_hub

from longtail.teachers.model_ref import PretrainedModelRef, is_hub_name


def test_a_mistyped_path_is_not_sent_to_the_hub(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "runs").mkdir()
    assert is_hub_name("google-t5/t5-small")
    assert not any(map(is_hub_name, ["runs/teachr", "./model", "/models/a", "~/a", "a/b/c", tmp_path / "a"]))


def test_a_very_large_etag_timeout_does_not_overflow(tmp_path, monkeypatch):
    def download_snapshot(name, **options):
        assert 3600 < huggingface_hub.constants.HF_HUB_ETAG_TIMEOUT * 1000 < 2**31  # poll() takes a C int of ms
        return tmp_path / "commit"

    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_ETAG_TIMEOUT", 1_500_000_000)
    monkeypatch.setattr(huggingface_hub, "snapshot_download", download_snapshot)
    assert PretrainedModelRef.resolve("owner/model") == PretrainedModelRef("owner/model", "commit")
