"""`fairseq-train`, with timed steps, with its own generators to translate. Its arguments are that command's."""

import sys
from functools import partial

import torch
from fairseq import options, trainer
from fairseq.data.data_utils import collate_tokens
from fairseq.dataclass.utils import convert_namespace_to_omegaconf
from fairseq.iterative_refinement_generator import IterativeRefinementGenerator
from fairseq.sequence_generator import SequenceGenerator
from fairseq_cli import train
from protocol import StepTimer, time_translation


@torch.inference_mode()
def translate(
    self, lines, one_by_one=False, batch_size=64, passes=None, length_beam=1, all_passes=False, gap_penalty=0.0
):
    dictionary = self.task.target_dictionary
    model = self.get_model().eval()
    rounds = []
    if passes:
        generator = IterativeRefinementGenerator(
            dictionary, max_iter=passes - 1, beam_size=length_beam, adaptive=not all_passes, eos_penalty=gap_penalty
        )
    else:
        generator = SequenceGenerator([model], dictionary, beam_size=1, max_len_a=1.5, max_len_b=10)

    def translate_lines(lines):
        rows = [dictionary.encode_line(line, add_if_not_exist=False).long() for line in lines]
        rows = [torch.cat([torch.tensor([dictionary.bos()]), row]) for row in rows] if passes else rows
        order = sorted(range(len(rows)), key=lambda index: len(rows[index]))
        outputs = {}
        for start in range(0, len(rows), batch_size):
            batch = order[start : start + batch_size]
            source = collate_tokens([rows[index] for index in batch], dictionary.pad(), left_pad=True)
            net_input = {"src_tokens": source, "src_lengths": source.ne(dictionary.pad()).sum(1)}
            for index, hypotheses in zip(batch, generator.generate([model], {"net_input": net_input}), strict=True):
                outputs[index] = dictionary.string(hypotheses[0]["tokens"])
                rounds.append(hypotheses[0].get("steps", 0) + 1)
        return [outputs[index] for index in range(len(rows))]

    return time_translation(translate_lines, lines, one_by_one) | {"passes": sum(rounds) / len(rounds)}


def main() -> None:
    args = options.parse_args_and_arch(options.get_training_parser(), sys.argv[1:])
    args.tpu = False  # fairseq takes --bf16 to mean a TPU
    original_step, timer = trainer.Trainer.train_step, StepTimer()

    def train_step(self, samples, *positional, **keydictionary):
        result = original_step(self, samples, *positional, **keydictionary)
        token_count = sum(
            int((sample["target"] > 1).sum()) for sample in samples
        )  # not BOS or padding, as longtail counts
        timer.record_step(token_count, self.model, partial(translate, self))
        return result

    trainer.Trainer.train_step = train_step
    train.main(convert_namespace_to_omegaconf(args))


if __name__ == "__main__":
    main()
