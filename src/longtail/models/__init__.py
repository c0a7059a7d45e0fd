"""One Transformer and the model families built on it."""
