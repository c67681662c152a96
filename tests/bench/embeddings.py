"""Measures MiniLM behind /v1/embeddings, against ONNX Runtime in process and other servers.

Usage: build/venv/bin/python tests/bench/embeddings.py [NAME=PID=URL]...

Each argument is a running server of the same model, as in a=123=127.0.0.1:8080/v1/embeddings.
"""

import json
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e/support"))

import numpy as np
import onnxruntime
from common import cores, print_header, print_row, spread, times_ms
from harness import Daemon
from huggingface_hub import hf_hub_download
from memory import megabytes
from text_models import MINILM, manual, pulled
from tokenizers import Tokenizer

ROUNDS, PER_REQUEST, CALLERS = 7, 32, 2
QUERY = ["how do I serve a detector with labels?"]
Embedder = Callable[[list[str]], object]


def chunks(texts: list[str], size: int) -> list[list[str]]:
    return [texts[start : start + size] for start in range(0, len(texts), size)]


def over_http(url: str) -> Embedder:
    address, path = url.split("/", 1)

    def request(texts: list[str]) -> None:
        body = {"model": "all-MiniLM-L6-v2", "input": texts, "encoding_format": "base64"}
        with closing(HTTPConnection(address)) as connection:
            connection.request(
                "POST", f"/{path}", json.dumps(body), {"Content-Type": "application/json"}
            )
            assert len(json.load(connection.getresponse())["data"]) == len(texts)

    pool = ThreadPoolExecutor(CALLERS)
    return lambda texts: list(pool.map(request, chunks(texts, PER_REQUEST)))


def in_process(file: str, batch: int, tokenizer: Tokenizer) -> Embedder:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(cores())
    session = onnxruntime.InferenceSession(
        hf_hub_download("Xenova/all-MiniLM-L6-v2", file), options
    )

    def embed(texts: list[str]) -> None:
        rows = sorted((each.ids for each in tokenizer.encode_batch(texts)), key=len)
        for start in range(0, len(rows), batch):
            part = rows[start : start + batch]
            ids = np.array([row + [0] * (len(part[-1]) - len(row)) for row in part])
            feed = {"input_ids": ids, "attention_mask": np.sign(ids), "token_type_ids": ids * 0}
            np.einsum("ntc,nt->nc", session.run(None, feed)[0], np.sign(ids, dtype=np.float32))

    return embed


def main() -> None:
    tokenizer = Tokenizer.from_file(str(pulled(MINILM) / "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    lengths = {text: len(tokenizer.encode(text).ids) for text in manual()}
    texts = [text for text, length in lengths.items() if length <= 256]
    print(
        f"{len(texts)} paragraphs of {np.mean([lengths[t] for t in texts]):.0f} tokens on average"
    )
    embedders, processes = {}, {}
    with ExitStack() as stack:
        for precision, file in (("fp32", "model"), ("int8", "model_quantized")):
            daemon = stack.enter_context(Daemon(pulled(MINILM), "--precision", precision))
            embedders[f"Inferry, {precision}"] = over_http(f"{daemon.http_url}/v1/embeddings")
            processes[f"Inferry, {precision}"] = daemon.process.pid
            for batch in (1, 8, 32):
                name = f"ONNX Runtime, {precision}, batches of {batch}"
                embedders[name] = in_process(f"onnx/{file}.onnx", batch, tokenizer)
        for name, pid, url in (argument.split("=") for argument in sys.argv[1:]):
            embedders[name], processes[name] = over_http(url), int(pid)
        rates: dict[str, list[float]] = {name: [] for name in embedders}
        for _ in range(1 + ROUNDS):
            for name, embed in embedders.items():
                time.sleep(0.3)  # Until the last one's threads have stopped spinning.
                rates[name].append(len(texts) / times_ms(lambda f=embed: f(texts), 1)[0] * 1000)
        print_header("Embedder", "Texts a second", "A lone query, ms", "Memory, MB")
        for name, embed in embedders.items():
            time.sleep(0.3)
            lone = statistics.median(times_ms(lambda f=embed: f(QUERY), 100, 5))
            memory = f"{megabytes(processes[name]):.0f}" if name in processes else ""
            print_row(name, spread(rates[name][1:], 0), f"{lone:.1f}", memory)


if __name__ == "__main__":
    main()
