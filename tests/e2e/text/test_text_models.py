"""Hugging Face folders as models: their vectors, their settings and their faults."""

import json
import shutil

import inferry
import numpy as np
import onnxruntime
import pytest
from harness import SETTLED, Daemon, noise, run
from repositories import added, adder, index, write
from text_models import MINILM, MS_MARCO, WORDS, manual, pulled, small_folder
from tokenizers import Tokenizer

EXPORT = "Xenova/all-MiniLM-L6-v2"
TEXT = "a b [UNK] aab : d c " * 40
SHORT = "ab c d"
LIMIT = {"sentence_bert_config.json": {"max_seq_length": 158}}  # They have two unused positions.
MODES = ["cls", "max", "mean_sqrt_len_tokens", "weightedmean", "lasttoken"]
# The options of a seeded folder, and what sentence-transformers 6 makes of TEXT and SHORT with the
# prompt "query": four elements of each vector, spread evenly.
CASES = {
    "bert": ({}, [-0.2711, 0.7278, 0.9147, 0.1092, -0.2795, 0.8638, 0.9066, 0.1103]),
    "distilbert": (
        {"kind": "distilbert"},
        [0.4894, 0.175, -0.1882, -0.0576, 0.5583, 0.1688, -0.2266, -0.0339],
    ),
    "roberta": (
        {"kind": "roberta", "files": LIMIT},
        [-0.2697, 0.7118, 0.9123, 0.1084, -0.267, 0.6512, 0.8854, 0.1091],
    ),
    "mpnet": (
        {"kind": "mpnet", "files": LIMIT},
        [0.4113, 0.429, 0.0011, -0.0601, 0.3237, 0.4596, 0.0345, -0.157],
    ),
    "dense": (
        {"dense": True},
        [0.6176, 0.3062, -0.6533, -0.0725, 0.6058, 0.3293, -0.6305, -0.0665],
    ),
    "modes": (
        {"pooling": {"pooling_mode": MODES}},
        [-0.2715, 0.9618, 0.2549, 0.1096, -0.2787, 0.9291, 0.2658, 0.1101],
    ),
    "no_prompt": (
        {"pooling": {"pooling_mode": MODES, "include_prompt": False}},
        [-0.2695, 0.9618, 0.2549, 0.1096, -0.2781, 0.9203, 0.2659, 0.1101],
    ),
    "bert_classes": (
        {"kind": "bert", "labels": 4},
        [-0.1087, 0.2632, -0.5265, -1.2462, -0.0979, 0.4421, -0.6776, -1.2478],
    ),
    "distilbert_classes": (
        {"kind": "distilbert", "labels": 4},
        [-0.5926, -0.249, 1.1993, -1.1019, -0.5691, -0.227, 1.0644, -1.0505],
    ),
    "roberta_classes": (
        {"kind": "roberta", "labels": 4},
        [-0.1051, 0.2342, -0.5337, -1.2654, -0.0935, 0.4392, -0.6156, -1.1988],
    ),
}


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    folder = tmp_path_factory.mktemp("small")
    for name, (options, _) in CASES.items():
        small_folder(folder / name, **options)
    with Daemon(folder) as daemon, inferry.Client(daemon.url) as client:
        yield daemon, client


@pytest.mark.many_kernels
@pytest.mark.parametrize("name", CASES)
def test_each_architecture_and_module(small, name):
    options, right = CASES[name]
    if "labels" in options:
        body = {"model": name, "inputs": [[TEXT], [SHORT]], "raw_scores": True}
        lists = small[0].http("POST", "/predict", body)[1]
        rows = np.array([[s["score"] for s in sorted(r, key=lambda s: s["label"])] for r in lists])
    else:
        rows = small[1].embed(name, [TEXT, SHORT], prompt_name="query")
    chosen = np.linspace(0, rows.shape[1] - 1, 4).astype(int)
    np.testing.assert_allclose(rows[:, chosen].ravel(), right, atol=2e-4)


def test_minilm_from_safetensors_and_from_onnx_equals_onnx_runtime(tmp_path):
    texts = [*manual()[:40], "", "word " * 400, "Caf\u00e9 \u4e2d\u6587 \U0001f600"]
    session = onnxruntime.InferenceSession(pulled(EXPORT) / "onnx/model.onnx")
    tokenizer = Tokenizer.from_file(str(pulled(EXPORT) / "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(256)
    right = []
    for ids in (np.array([each.ids]) for each in tokenizer.encode_batch(texts)):
        feed = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        mean = session.run(None, feed)[0][0].mean(0)
        right.append(mean / np.linalg.norm(mean))
    block = f'model {{ name: "export" path: "{pulled(EXPORT)}" pooling: mean max_tokens: 256 }}'
    write(tmp_path, {"config": block})
    with (
        Daemon(pulled(MINILM), "--config", tmp_path / "config") as daemon,
        inferry.Client(daemon.url) as client,
    ):
        np.testing.assert_allclose(client.embed("all-MiniLM-L6-v2", texts), right, atol=2e-5)
        np.testing.assert_allclose(client.embed("export", texts, normalize=True), right, atol=2e-5)


def test_the_cross_encoder_gives_the_scores_on_its_card():
    query = "How many people live in Berlin?"
    texts = [
        "Berlin is well known for its museums.",
        "Berlin had a population of 3,520,031 registered inhabitants in an area of 891.82 square "
        "kilometers.",
    ]
    with Daemon(pulled(MS_MARCO)) as daemon, inferry.Client(daemon.http_url) as client:
        ranked = client.rerank("ms-marco-MiniLM-L6-v2", query, texts, raw_scores=True)
    assert [(each.index, each.text) for each in ranked] == [(1, texts[1]), (0, texts[0])]
    assert [each.score for each in ranked] == pytest.approx([8.607138, -4.320078], abs=1e-4)


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        ({"modules.json": None}, "set pooling (--pooling)"),
        ({"model.safetensors": None}, "neither model.safetensors nor onnx/model.onnx"),
        ({"model.safetensors": "version https://git-lfs"}, "Git LFS pointer"),
        ({"model.safetensors": b"\xff" * 64}, "cut short"),
        ({"config.json": {"model_type": "t5"}}, 'model_type is "t5"'),
        ({"config.json": "{"}, '"config.json": parse error at line 1'),
        ({"modules.json": [{"type": "x.LSTM", "path": "1"}]}, 'module "LSTM"'),
        ({"modules.json": [{"type": "x.Pooling", "path": "../x"}]}, "leads out of the folder"),
        ({"1_Pooling/config.json": {"pooling_mode": "odd"}}, 'pooling "odd"'),
    ],
)
def test_a_folder_that_cannot_be_served_says_why(tmp_path, files, reason):
    with Daemon(small_folder(tmp_path / "m", files=files), wait_for=SETTLED) as daemon:
        ((state, said),) = index(daemon).values()
    assert state == "UNAVAILABLE" and reason in said


def test_files_as_people_save_them_give_the_same_vectors(tmp_path):
    folder = small_folder(tmp_path / "clean")
    for path in shutil.copytree(folder, tmp_path / "windows").rglob("*.json"):
        text = json.dumps(json.loads(path.read_text()), indent=1).replace("\n", "\r\n")
        path.write_bytes(text.encode("utf-8-sig"))
    plain = {"tokenizer.json": None, "tokenizer_config.json": {}, "vocab.txt": "\r\n".join(WORDS)}
    small_folder(tmp_path / "plain", files=plain)
    with Daemon(tmp_path, "--load-on-demand", wait_for="HTTP on") as daemon:
        clean, *others = (
            daemon.http("POST", f"/models/{name}/embed", {"inputs": "A b ab"})
            for name in ("clean", "windows", "plain")
        )
    assert clean[0] == 200 and others == [clean] * 2


def test_a_folder_of_exported_files_still_serves_their_tensors(tmp_path):
    small_folder(tmp_path, files={"modules.json": None, "model.onnx": adder(3)})
    with Daemon(tmp_path) as daemon:
        assert list(index(daemon)) == [("model", "1")] and added(daemon, "model") == 3


def test_the_command_embeds_a_file_of_lines(small, tmp_path):
    lines = [f"a {'b ' * (number % 9)}c" if number != 3 else "" for number in range(700)]
    write(
        tmp_path, {"lines.txt": "\ufeff" + "\r\n".join(lines) + "\r\n", "old.txt": b"a\ncaf\xe9\n"}
    )
    folder = small_folder(tmp_path / "m")
    result = run("inferry", "run", folder, tmp_path / "lines.txt", "--out", tmp_path / "out")
    assert result.returncode == 0, result.stderr
    np.testing.assert_allclose(
        np.load(tmp_path / "out/lines.txt.npy"), small[1].embed("bert", lines), atol=1e-5
    )
    assert "line 2 is not UTF-8" in run("inferry", "run", folder, tmp_path / "old.txt").stderr
    with pytest.raises(inferry.InvalidArgumentError, match="BYTES"):
        small[1].infer("bert", {"text": noise(1)})
