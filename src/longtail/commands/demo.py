"""The whole pipeline on synthetic data, in a minute or two."""

import tempfile
from pathlib import Path

from longtail.commands.synthetic import LANGUAGES, write_corpus
from longtail.corpus.files import Corpus
from longtail.pipeline.config import RunConfig
from longtail.pipeline.run import run
from longtail.progress import logger
from longtail.report.table import format_run_results
from longtail.translator import Translator

NOTICE = "The data is synthetic: its scores show that the pipeline works, and say nothing about real languages."


def demo(out: Path) -> str:
    """Run in `out`, and give the table of results with a few translations."""
    logger.info(NOTICE)
    with tempfile.TemporaryDirectory(prefix="longtail-") as temporary:
        data = Path(temporary)
        write_corpus(data, {"train": 4000, "valid": 200, "test": 300}, nouns=1100)
        config = RunConfig(
            src=LANGUAGES[0],
            tgt=LANGUAGES[1],
            train=data / "train",
            valid=data / "valid",
            test=data / "test",
            out=out,
            baseline=True,
            preset="tiny",
            teacher_steps=450,
            steps=350,
        )
        report = run(config)
        samples = list(Corpus.find(data / "test", *LANGUAGES))[:3]
    outputs = Translator(out).translate(source for source, _ in samples)
    shown = [
        f"source     {source}\nstudent    {output}\nreference  {reference}"
        for (source, reference), output in zip(samples, outputs, strict=True)
    ]
    return "\n\n".join([format_run_results(report), *shown, NOTICE])
