"""Real text models from the hub, and small seeded ones in the same layout."""

import fcntl
import functools
import json
import random

import numpy as np
import tokenizers as hf
from harness import CACHE, ROOT, run
from repositories import write
from safetensors.numpy import save
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as pre

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
MS_MARCO = "cross-encoder/ms-marco-MiniLM-L6-v2"
HUB_FOLDER = CACHE.parent / "hub"
WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *"abcd:", "query", "##a", "##b"]


@functools.cache
def pulled(name):
    folder = HUB_FOLDER / name
    HUB_FOLDER.mkdir(parents=True, exist_ok=True)
    # The tests run in several processes, and a second pull of one model is refused.
    with (HUB_FOLDER / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            result = run("inferry", "pull", name, "--out", folder.parent)
            assert result.returncode == 0, result.stderr
    return folder


def manual():
    """The paragraphs of the project's docs."""
    text = "\n\n".join(page.read_text() for page in sorted((ROOT / "docs").glob("*.md")))
    return [" ".join(part.split()) for part in text.split("\n\n") if part[:1].isalpha()]


@functools.cache
def hard_lines(count):
    """Real lines, and mixtures of what tokenizers get wrong."""
    dice = random.Random(0)
    words = " ".join(manual()).split()
    blocks = [(0, 0x250), (0x300, 0x340), (0x370, 0x530), (0x5D0, 0x5EB), (0x621, 0x653)]
    blocks += [(0x905, 0x950), (0xE01, 0xE3B), (0x1100, 0x1176), (0x1E00, 0x2000), (0x2000, 0x2065)]
    blocks += [(0x2150, 0x2180), (0x3000, 0x3100), (0x4E00, 0x5000), (0xAC00, 0xAD00)]
    blocks += [(0xFB00, 0xFB07), (0xFF01, 0xFFA0), (0x1F600, 0x1F650), (0x20000, 0x20010)]
    odd = ["[SEP]", "[MASK]", "<s>", "</s>", " <mask>", "<pad>", "<unk>", "  ", "\t", "\r\n", "'s"]
    odd += ["\U0001f469\u200d\U0001f467", "e\u0301\u0323", "\u0130", "\ufffd", "\u2581", "x" * 120]

    def piece():
        kind = dice.random()
        if kind < 0.7:
            return dice.choice(words) + " " if kind < 0.55 else dice.choice(odd)
        block = dice.choice(blocks)
        return "".join(chr(dice.randrange(*block)) for _ in range(dice.randint(1, 6)))

    lines = [line for page in (ROOT / "docs").glob("*.md") for line in page.read_text().split("\n")]
    while len(lines) < count:
        lines.append("".join(piece() for _ in range(dice.randint(1, 20))))
    return lines


def small_tokenizers():
    """Between them they have each kind of part. Hugging Face's library trains and writes them."""
    special = ["[UNK]", "[SEP]"]
    fused = {"unk_token": "[UNK]", "fuse_unk": True}
    marks = {"continuing_subword_prefix": "##", "end_of_word_suffix": "</w>"}
    spaces = [norm.Prepend("\u2581"), norm.Replace(" ", "\u2581")]
    splits = [pre.Split(hf.Regex("[aeiou]"), how) for how in ("merged_with_next", "contiguous")]
    parts = {
        "word_piece": (
            hf.models.WordPiece(unk_token="[UNK]"),
            [norm.NFD(), norm.StripAccents(), norm.Lowercase()],
            [pre.Whitespace(), pre.Digits(individual_digits=True)],
        ),
        "marked_bpe": (
            hf.models.BPE(**fused, **marks),
            [norm.NFC(), norm.Strip()],
            [pre.CharDelimiterSplit(" "), pre.Punctuation("merged_with_previous")],
        ),
        "bytes_bpe": (
            hf.models.BPE(**fused, byte_fallback=True, ignore_merges=True),
            spaces,
            [*splits, pre.Split("t", "removed")],
        ),
        "unigram": (
            hf.models.Unigram(),
            [norm.Nmt(), norm.NFKC(), norm.Replace(hf.Regex(" {2,}"), " ")],
            [pre.Metaspace(prepend_scheme="first")],
        ),
        "byte_level": (hf.models.BPE(), [norm.NFKD()], [pre.ByteLevel(add_prefix_space=True)]),
    }
    trainers = {
        "word_piece": hf.trainers.WordPieceTrainer,
        "marked_bpe": functools.partial(hf.trainers.BpeTrainer, **marks),
        "unigram": functools.partial(hf.trainers.UnigramTrainer, unk_token="[UNK]"),
    }
    made = {}
    for name, (model, normalizers, splitters) in parts.items():
        tokenizer = made[name] = hf.Tokenizer(model)
        tokenizer.normalizer = norm.Sequence(normalizers)
        tokenizer.pre_tokenizer = pre.Sequence(splitters)
        spelled = ["<0xC3>", "<0xA9>", "<0x41>"] if name == "bytes_bpe" else []
        train = trainers.get(name, hf.trainers.BpeTrainer)
        trainer = train(vocab_size=60, special_tokens=special + spelled, show_progress=False)
        tokenizer.train_from_iterator(
            ["the daemon has a batch, and the batch has 12 rows"], trainer
        )
        tokenizer.add_tokens([hf.AddedToken("Is", single_word=True, rstrip=True, normalized=True)])
    return made


def small_encoder(kind, hidden=16, heads=2, layers=2, tokens=160, labels=0):
    """The config and the weights of a seeded model, under the names that `transformers` has."""
    dice, weights = np.random.default_rng(0), {}

    def add(name, *shape):
        weights[f"{name}.weight"] = dice.normal(0, 0.4, shape).astype(np.float32)
        if "embeddings" not in name.split(".")[-1] and "relative" not in name:
            weights[f"{name}.bias"] = dice.normal(0, 0.2, shape[:1]).astype(np.float32)

    bert = [f"attention.self.{name}" for name in ("query", "key", "value")]
    square, norms, (wide, narrow) = (
        [*bert, "attention.output.dense"],
        ["attention.output.LayerNorm", "output.LayerNorm"],
        ("intermediate.dense", "output.dense"),
    )
    config = {"hidden_size": hidden, "num_attention_heads": heads, "num_hidden_layers": layers}
    config |= {"intermediate_size": 2 * hidden, "type_vocab_size": 2, "layer_norm_eps": 1e-5}
    root, stack = f"{kind}.", "encoder"
    if kind == "mpnet":
        square, norms[0] = [f"attention.attn.{name}" for name in "qkvo"], "attention.LayerNorm"
        add(f"{root}encoder.relative_attention_bias", 32, heads)
    elif kind == "distilbert":
        square = [f"attention.{name}_lin" for name in ("q", "k", "v", "out")]
        norms, wide, narrow = ["sa_layer_norm", "output_layer_norm"], "ffn.lin1", "ffn.lin2"
        config = {"dim": hidden, "n_heads": heads, "n_layers": layers, "hidden_dim": 2 * hidden}
        stack = "transformer"
    else:
        add(f"{root}embeddings.token_type_embeddings", 2, hidden)
    add(f"{root}embeddings.word_embeddings", len(WORDS), hidden)
    add(f"{root}embeddings.position_embeddings", tokens, hidden)
    add(f"{root}embeddings.LayerNorm", hidden)
    for layer in (f"{root}{stack}.layer.{number}" for number in range(layers)):
        for name in square + norms:
            add(f"{layer}.{name}", *[hidden] * (1 + (name in square)))
        add(f"{layer}.{wide}", 2 * hidden, hidden)
        add(f"{layer}.{narrow}", hidden, 2 * hidden)
    config |= {"model_type": kind, "vocab_size": len(WORDS), "max_position_embeddings": tokens}
    if labels:
        first = {"bert": "bert.pooler.dense", "distilbert": "pre_classifier"}
        add(first.get(kind, "classifier.dense"), hidden, hidden)
        add("classifier" if kind in first else "classifier.out_proj", labels, hidden)
        config["architectures"] = ["AnyForSequenceClassification"]
        config["id2label"] = {str(number): f"class {number}" for number in range(labels)}
    return config, weights


def small_folder(folder, kind="bert", pooling=None, dense=False, files=None, **options):
    """`files` may hold JSON values, and None for a file to leave out."""
    config, weights = small_encoder(kind, **options)
    tokenizer = hf.BertWordPieceTokenizer({word: number for number, word in enumerate(WORDS)})
    modules = {"": "Transformer", "1_Pooling": "Pooling"} | ({"2_Dense": "Dense"} if dense else {})
    dice = np.random.default_rng(1)
    matrix = {"linear.weight": dice.normal(0, 0.3, (5, 16)), "linear.bias": dice.normal(0, 0.3, 5)}
    all_files = {
        "config.json": config,
        "model.safetensors": save(weights),
        "tokenizer.json": tokenizer.to_str(),
        "tokenizer_config.json": {
            "tokenizer_class": "PreTrainedTokenizerFast",
            "pad_token": "[PAD]",
            "sep_token": "[SEP]",
            "model_input_names": ["input_ids", "attention_mask"],
        },
        "modules.json": [
            {"idx": i, "name": str(i), "path": path, "type": f"sentence_transformers.models.{name}"}
            for i, (path, name) in enumerate(modules.items())
        ],
        "1_Pooling/config.json": {
            "word_embedding_dimension": 16,
            **(pooling or {"pooling_mode": "mean"}),
        },
        "2_Dense/config.json": {"in_features": 16, "out_features": 5},
        "2_Dense/model.safetensors": save({k: v.astype(np.float16) for k, v in matrix.items()}),
        "config_sentence_transformers.json": {"prompts": {"query": "query: "}},
        **(files or {}),
    }
    kept = {name: data for name, data in all_files.items() if data is not None}
    return write(
        folder, {n: d if isinstance(d, str | bytes) else json.dumps(d) for n, d in kept.items()}
    )
