"""BLEU and chrF, lexical choice, link analysis and significance."""
