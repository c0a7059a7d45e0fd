"""Lines of text and their subwords."""
