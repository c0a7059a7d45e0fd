"""File formats to translate: segments out, translations in, and every other byte unchanged."""
