"""Token ids against those of Hugging Face's library."""

import json

import pytest
from harness import Daemon
from huggingface_hub import hf_hub_download
from text_models import HUB_FOLDER, MINILM, hard_lines, small_folder, small_tokenizers
from tokenizers import Tokenizer

REAL = {
    "minilm": MINILM,
    "roberta": "FacebookAI/roberta-base",
    "multilingual": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
}
SMALL = ["word_piece", "marked_bpe", "bytes_bpe", "unigram", "byte_level"]


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tokenizers")
    texts = {name: tokenizer.to_str() for name, tokenizer in small_tokenizers().items()}
    for name, source in REAL.items():
        with open(
            hf_hub_download(source, "tokenizer.json", cache_dir=HUB_FOLDER / ".files")
        ) as file:
            texts[name] = file.read()
    references = {name: Tokenizer.from_str(text) for name, text in texts.items()}
    for name, text in texts.items():
        small_folder(folder / name, files={"tokenizer.json": text})
        references[name].no_padding()
        references[name].no_truncation()
    with Daemon(folder) as daemon:
        yield daemon, references


@pytest.mark.parametrize(
    ("name", "count"), [*((name, 100_000) for name in REAL), *((name, 10_000) for name in SMALL)]
)
def test_ids_equal_the_library_s(served, name, count):
    daemon, references = served
    lines = hard_lines(count)
    for start in range(0, count, 5000):
        part = lines[start : start + 5000]
        status, lists = daemon.http("POST", "/tokenize", {"model": name, "inputs": part})
        assert status == 200, lists
        for line, tokens, right in zip(
            part, lists, references[name].encode_batch(part), strict=True
        ):
            assert [token["id"] for token in tokens] == right.ids, ascii(line)


@pytest.mark.parametrize("name", ["minilm", "roberta"])
def test_offsets_are_those_of_the_bytes(served, name):
    daemon, references = served
    text = "Caf\u00e9s serve unbelievable tea"
    ((first, *tokens, _),) = daemon.http("POST", f"/models/{name}/tokenize", {"inputs": text})[1]
    right = references[name].encode(text)
    assert (first["text"], first["special"], first["start"]) == (right.tokens[0], True, None)
    pieces = [text[begin:end] for begin, end in right.offsets[1:-1]]
    assert [token["text"] for token in tokens] == pieces
    assert [text.encode()[t["start"] : t["stop"]].decode() for t in tokens] == pieces


@pytest.mark.parametrize("name", REAL)
@pytest.mark.parametrize("unit", ["a", " ", "\u0301", "<s"])
def test_a_megabyte_of_one_thing_is_no_trap(served, name, unit):
    """Quadratic time would take hours."""
    text = unit * (1_000_000 // len(unit.encode()))
    assert served[0].http("POST", f"/models/{name}/tokenize", {"inputs": text})[0] == 200


@pytest.mark.parametrize("part", ["normalizer", "pre_tokenizer", "post_processor", "model"])
def test_an_unknown_part_is_refused_by_name(tmp_path, part):
    file = small_folder(tmp_path / "m") / "tokenizer.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {part: {"type": "Odd", "vocab": {}}}))
    with Daemon(tmp_path, wait_for="no model could be loaded") as daemon:
        assert '"Odd" is not supported' in daemon.log()
