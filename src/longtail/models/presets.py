"""Model sizes, as data."""

from msgspec import Struct, field

from longtail.errors import require
from longtail.storage.schema import to_dict


class TransformerConfig(Struct, frozen=True):
    """The dimensions of a Transformer: `width` is the model dimension, and `feed_forward` the FFN's hidden size."""

    width: int = field(name="width")
    heads: int = field(name="heads")
    feed_forward: int = field(name="feed_forward")
    encoder_layers: int = field(name="encoder_layers")
    decoder_layers: int = field(name="decoder_layers")

    def __post_init__(self) -> None:
        for name, value in to_dict(self).items():
            require(value >= 1, f"{name} must be at least 1, not {value}")
        require(self.width % (2 * self.heads) == 0, "width must be a multiple of twice the number of heads")

    def shares_layers_with(self, other: TransformerConfig) -> bool:
        """Return whether `other` differs only in its layer counts, so that layer weights can be copied."""
        return (self.width, self.heads, self.feed_forward) == (other.width, other.heads, other.feed_forward)


PRESETS = {
    "tiny": TransformerConfig(width=64, heads=2, feed_forward=128, encoder_layers=2, decoder_layers=2),
    "mini": TransformerConfig(width=128, heads=4, feed_forward=384, encoder_layers=3, decoder_layers=2),
    "small": TransformerConfig(width=192, heads=4, feed_forward=576, encoder_layers=4, decoder_layers=2),
    "medium": TransformerConfig(width=384, heads=6, feed_forward=1536, encoder_layers=6, decoder_layers=3),
    "base": TransformerConfig(width=512, heads=8, feed_forward=2048, encoder_layers=6, decoder_layers=6),
    "big": TransformerConfig(width=1024, heads=16, feed_forward=4096, encoder_layers=6, decoder_layers=6),
}


def get_preset_name(config: TransformerConfig) -> str:
    """Return the name of the preset that equals `config`, or "custom"."""
    return next((name for name, preset in PRESETS.items() if preset == config), "custom")
