"""`eole train`, with timed steps. Its argument is that command's settings, as JSON."""

import json
import sys

import torch
from eole.bin.run.train import train
from eole.config.run import TrainConfig
from eole.trainer import Trainer
from protocol import StepTimer


def main() -> None:
    original_step, timer = Trainer._train_step, StepTimer()

    def train_step(self, batches, *positional, **keywords):
        original_step(self, batches, *positional, **keywords)

        @torch.no_grad()
        def translate(lines):
            """Eole reads `lines` from its validation file."""
            outputs = self.scoring_preparator.translate(self.model.eval(), gpu_rank=-1, step=0)[0]
            self.model.decoder._disable_cache()
            assert len(outputs) == len(lines)
            return {"outputs": outputs}

        token_count = sum(int(batch["tgt"][:, 1:].ne(self.train_loss.padding_idx).sum()) for batch in batches)
        timer.record_step(token_count, self.model, translate)

    Trainer._train_step = train_step
    train(TrainConfig(**json.loads(sys.argv[1])))


if __name__ == "__main__":
    main()
