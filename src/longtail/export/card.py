"""An export's model card and requirements file."""

from pathlib import Path

from longtail.inference.exported import REQUIREMENTS_FILE
from longtail.inference.model_directory import ModelInfo
from longtail.storage.manifests import read_manifest
from longtail.text.lines import write_lines
from longtail.training.settings import SUMMARY_FILE

CARD_FILE = "README.md"
_PACKAGES = (
    "babel>=2.19",
    "langcodes[data]>=3.5",
    "msgspec>=0.23",
    "numpy>=2.5",
    "polib>=1.2",
    "rapidfuzz>=4.1",
    "sentencepiece>=0.2",
    "sentencex>=1.0",
    "simplemma>=2.0",
    "typer>=0.37",
)
_ENGINES = {
    "onnxruntime": ("ONNX Runtime", "onnxruntime>=1.32"),
    "ctranslate2": ("CTranslate2", "ctranslate2>=4.9.6"),
}
_COUNTS = {"parameters": "parameters", "corpus_pairs": "real pairs in its corpus"}
_SCORES = """On {sentences:,} validation sentences, of which {same_lines:,} come out the same from both:

| | BLEU | chrF |
|---|---|---|
| This export | {bleu:.1f} | {chrf:.1f} |
| The original | {original_bleu:.1f} | {original_chrf:.1f} |"""
_USE = f"""## Use

Neither torch nor a GPU is needed. In this folder, with LONGTAIL for a checkout or a wheel of longtail:

```sh
pip install -r {REQUIREMENTS_FILE}
pip install --no-deps LONGTAIL
longtail translate . -i input.txt -o output.txt
```"""


def write_card(output_directory: Path, info: ModelInfo, model_directory: Path) -> None:
    """Write both files for the export `info` of `model_directory`. They contain none of the user's text or paths."""
    assert info.export
    engine, requirement = _ENGINES[info.export["engine"]]
    summary = read_manifest(model_directory / SUMMARY_FILE) if (model_directory / SUMMARY_FILE).exists() else {}
    shape = "width {width}, {encoder_layers} encoder and {decoder_layers} decoder layers".format(**info.shape)
    facts = [f"Family: {info.family}; {shape}", f"Runs on: {engine}, in {info.export['precision']}"]
    facts += [f"{name.capitalize()}: {summary[key]:,}" for key, name in _COUNTS.items() if key in summary]
    facts += [
        f"Steps {stage['start'] + 1:,} to {stage['end']:,}: {stage['pairs']:,} pairs of {' + '.join(stage['corpora'])}"
        for stage in summary.get("stages", ())
        if "pairs" in stage
    ]
    scores = "No validation data was at hand when this model was exported, so it has no scores."
    if valid := info.export["valid"]:
        scores = _SCORES.format(**valid)
    title = f"# Translation from {info.source_language} into {info.target_language}"
    write_lines(output_directory / CARD_FILE, [title, "", *(f"- {fact}" for fact in facts), "", scores, "", _USE])
    write_lines(output_directory / REQUIREMENTS_FILE, sorted([*_PACKAGES, requirement]))
