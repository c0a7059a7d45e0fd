"""The base class of the families that predict all target positions in parallel."""

from functools import partial

from torch import Tensor

from longtail.decoding.arrays import BoolMask, Ids, Scores, count_tokens, pad_sequences
from longtail.models.base import TranslationModel
from longtail.models.cuda_graphs import MAX_SOURCE_LENGTH, CudaGraphCache
from longtail.models.transformer import EncoderOutput
from longtail.text.vocabulary import MASK


class NonAutoregressiveModel(TranslationModel):
    """Implements `decoding.arrays.NonAutoregressiveNetwork` on top of a subclass's `decode`."""

    cuda_graphs: CudaGraphCache | None = None  # set only for inference on a GPU

    def decode(self, target: Tensor, encoder_output: EncoderOutput) -> Tensor:
        """Return the final decoder states [B, T, D] for the decoder input `target` [B, T]."""
        raise NotImplementedError

    def encode(self, source: Ids) -> EncoderOutput:
        if self.cuda_graphs and len(source) == 1 and source.size <= MAX_SOURCE_LENGTH:
            encoder_output: EncoderOutput = self.cuda_graphs.run("encode", self.transformer.encode, source)
            return encoder_output
        return self.transformer.encode(self.to_tensor(source))

    def select(self, encoder_output: EncoderOutput, sentence_indices: Ids) -> EncoderOutput:
        return encoder_output.select(self.to_tensor(sentence_indices))

    def predict(
        self, encoder_output: EncoderOutput, target: Ids, position_mask: BoolMask, top_k: int
    ) -> tuple[Ids, Scores]:
        states = self.compute_states(target, encoder_output)
        return self.predict_top_k(self.select_states(states, position_mask), top_k)

    def compute_states(self, target: Ids, encoder_output: EncoderOutput) -> Tensor:
        """Return `decode` of the host array `target`, through a CUDA graph if `encoder_output` came from one."""
        if self.cuda_graphs and self.cuda_graphs.is_static_output(encoder_output):
            decode = partial(self.decode, encoder_output=encoder_output)
            padded_states: Tensor = self.cuda_graphs.run(id(encoder_output), decode, target)
            return padded_states[:, : target.shape[1]]
        return self.decode(self.to_tensor(target), encoder_output)

    def create_masked_target(self, source: Ids) -> Ids:
        """Return a fully masked decoder input that is long enough for a translation of each row of `source`."""
        return pad_sequences([[MASK] * (2 * length + 3) for length in count_tokens(source)], bos=True)
