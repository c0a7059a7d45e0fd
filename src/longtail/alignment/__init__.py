"""The word aligner, links and their scores, and the bilingual lexicon."""
