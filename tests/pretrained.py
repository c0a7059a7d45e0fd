"""Tiny Hugging Face models of each architecture, with random weights and tokenizers learnt from the toy corpus."""

import io
import json

import sentencepiece
import torch
import transformers

SIZES = {"d_model": 32, "encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 64, "decoder_ffn_dim": 64}
SIZES |= {"encoder_attention_heads": 2, "decoder_attention_heads": 2, "max_position_embeddings": 128, "dropout": 0.0}


def _train_sentencepiece(lines, path, **ids):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines), model_writer=model, vocab_size=200, hard_vocab_limit=False, minloglevel=2, **ids
    )
    path.write_bytes(model.getvalue())
    processor = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    return [processor.id_to_piece(token_id) for token_id in range(len(processor))]


def _write_vocabulary(directory, tokens):
    (directory / "vocab.json").write_text(json.dumps({piece: n for n, piece in enumerate(dict.fromkeys(tokens))}))
    return str(directory / "vocab.json")


def _build_marian(pairs, directory):
    sides = [str(directory / f"{side}.spm") for side in ("source", "target")]
    tokens = [
        _train_sentencepiece([pair[n] for pair in pairs], directory / side, bos_id=-1) for n, side in enumerate(sides)
    ]
    vocabulary = _write_vocabulary(directory, ["</s>", "<unk>", ">>fra<<", ">>deu<<", *tokens[0], *tokens[1], "<pad>"])
    tokenizer = transformers.MarianTokenizer(*sides, vocabulary, source_lang="en", target_lang="mul")
    ids = {"pad_token_id": len(tokenizer) - 1, "decoder_start_token_id": len(tokenizer) - 1, "eos_token_id": 0}
    config = transformers.MarianConfig(vocab_size=len(tokenizer), forced_eos_token_id=None, **ids, **SIZES)
    return tokenizer, config


def _build_m2m100(pairs, directory):
    tokens = _train_sentencepiece([line for pair in pairs for line in pair], directory / "sentencepiece.bpe.model")
    vocabulary = _write_vocabulary(directory, ["<s>", "<pad>", "</s>", "<unk>", *tokens])
    tokenizer = transformers.M2M100Tokenizer(vocabulary, str(directory / "sentencepiece.bpe.model"), "en", "de")
    return tokenizer, transformers.M2M100Config(vocab_size=len(tokenizer.encoder) + 100 + 8, **SIZES)


def _build_nllb(pairs, directory):
    _train_sentencepiece(
        [line for pair in pairs for line in pair], directory / "sentencepiece.bpe.model", model_type="bpe"
    )
    tokenizer = transformers.NllbTokenizer.from_pretrained(directory, src_lang="eng_Latn", tgt_lang="deu_Latn")
    tokenizer.add_special_tokens({"extra_special_tokens": ["deu_Latn", "eng_Latn", "fra_Latn"]})
    return tokenizer, transformers.M2M100Config(vocab_size=len(tokenizer), **SIZES)


def _build_t5(pairs, directory, **options):
    lines = [*(line for pair in pairs for line in pair), *["translate English to German:"] * 50]
    _train_sentencepiece(lines, directory / "spiece.model", pad_id=0, eos_id=1, unk_id=2, bos_id=-1, **options)
    tokenizer = transformers.T5Tokenizer.from_pretrained(directory, extra_ids=4)
    sizes = {"d_model": 32, "d_kv": 16, "d_ff": 64, "num_layers": 1, "num_heads": 2, "dropout_rate": 0.0}
    return tokenizer, transformers.T5Config(vocab_size=len(tokenizer), decoder_start_token_id=0, **sizes)


def _build_madlad(pairs, directory):
    return _build_t5(pairs, directory, user_defined_symbols=["<2de>", "<2fr>"])


def _build_mbart50(pairs, directory):
    _train_sentencepiece([line for pair in pairs for line in pair], directory / "sentencepiece.bpe.model")
    tokenizer = transformers.MBart50Tokenizer.from_pretrained(
        directory, src_lang="en_XX", tgt_lang="de_DE", bos_token="<s>"
    )
    published = {"tokenizer_class": "MBart50Tokenizer", "normalize_before": True}  # the converter reads these
    return tokenizer, transformers.MBartConfig(vocab_size=len(tokenizer), **published, **SIZES)


BUILDERS = {"marian": _build_marian, "m2m100": _build_m2m100, "nllb": _build_nllb, "t5": _build_t5}
PROMPT_ONLY_BUILDERS = {"madlad": _build_madlad, "mbart50": _build_mbart50}


def build_tiny_model(architecture, pairs, directory):
    directory.mkdir(exist_ok=True)
    tokenizer, config = (BUILDERS | PROMPT_ONLY_BUILDERS)[architecture](pairs, directory)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        model = transformers.AutoModelForSeq2SeqLM.from_config(config)
    model.save_pretrained(directory)
    tokenizer.save_pretrained(directory)
    return directory
