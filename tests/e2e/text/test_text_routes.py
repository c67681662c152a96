"""The text routes, through the clients that people have."""

import asyncio
import json

import inferry
import numpy as np
import openai
import pytest
import tritonclient.http as triton_http
from browser import Browser
from harness import SHAPES, Daemon, make_inputs
from huggingface_hub import InferenceClient
from langchain_openai import OpenAIEmbeddings
from limits_table import trial
from openapi_schema_validator import OAS30Validator
from repositories import write
from text_models import small_folder

TEXTS = ["a b", "d c ab", "c"]
LONG = "a b c " * 100


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("text")
    small_folder(folder / "vectors")
    small_folder(folder / "ranker", labels=1)
    small_folder(folder / "sorter", labels=3)
    with Daemon(folder, SHAPES) as daemon:
        yield daemon


@pytest.fixture(scope="module")
def right(server):
    with inferry.Client(server.url) as client:
        rows = np.array([client.embed("vectors", text) for text in TEXTS])
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def close(got, right):
    np.testing.assert_allclose(got, right, atol=1e-5)


def test_openai(server, right):
    client = openai.OpenAI(base_url=f"http://{server.http_url}/v1", api_key="none", max_retries=0)
    for options in ({}, {"encoding_format": "float"}):
        answer = client.embeddings.create(model="owner/vectors", input=TEXTS, **options)
        close([each.embedding for each in answer.data], right)
        assert answer.usage.total_tokens == 13
    (short,) = client.embeddings.create(model="vectors", input=TEXTS[0], dimensions=4).data
    close(short.embedding, right[0, :4] / np.linalg.norm(right[0, :4]))
    assert [model.id for model in client.models.list()] == ["ranker", "sorter", "vectors"]
    assert client.models.retrieve("ranker").id == "ranker"
    with pytest.raises(openai.NotFoundError, match="the models are") as caught:
        client.embeddings.create(model="text-embedding-3-small", input="a")
    assert caught.value.code == "model_not_found"


def test_langchain(server, right):
    url = f"http://{server.http_url}/v1"
    embedder = OpenAIEmbeddings(
        model="vectors", base_url=url, api_key="none", check_embedding_ctx_length=False
    )
    close(embedder.embed_documents(TEXTS * 400), np.tile(right, (400, 1)))
    close(embedder.embed_query(TEXTS[1]), right[1])


def test_hugging_face_s_client(server, right):
    url = f"http://{server.http_url}"
    for path in ("/embed", "/models/vectors"):
        close(InferenceClient(url + path).feature_extraction(TEXTS[1]), right[1:2])


def test_classes_come_best_first(server):
    raw = server.http("POST", "/models/sorter/predict", {"inputs": "a"})[1]
    assert sum(each["score"] for each in raw) == pytest.approx(1)
    assert [each["score"] for each in raw] == sorted((each["score"] for each in raw), reverse=True)


def test_triton_s_clients_and_ours(server):
    texts = np.array([*TEXTS, LONG], object)
    (spec,) = server.client.get_model_metadata("vectors").inputs
    assert (spec.name, spec.datatype, list(spec.shape)) == ("text", "BYTES", [-1])
    vectors, counts, cut = server.infer("vectors", texts)
    assert (counts.tolist(), cut.tolist()) == ([4, 6, 3, 160], [False] * 3 + [True])
    with triton_http.InferenceServerClient(server.http_url) as client:
        inputs = make_inputs({"text": texts}, triton_http, binary_data=False)
        close(client.infer("vectors", inputs).as_numpy("embedding"), vectors)

    async def ask():
        async with inferry.AsyncClient(server.url) as client:
            assert (await client.metadata("vectors")).inputs[0].dtype == object
            return await client.embed("vectors", list(texts)), await client.rerank(
                "ranker", "a", TEXTS
            )

    ours, ranked = asyncio.run(ask())
    close(ours, vectors)
    body = {
        "query": "a",
        "documents": [{"text": t} for t in TEXTS],
        "top_n": 2,
        "return_documents": True,
    }
    results = server.http("POST", "/v1/rerank", body)[1]["results"]
    assert [(r["index"], r["document"]["text"]) for r in results] == [
        (r.index, r.text) for r in ranked[:2]
    ]
    close([r["relevance_score"] for r in results], [r.score for r in ranked[:2]])
    tei = server.http("POST", "/rerank", {"query": "a", "texts": TEXTS})[1]
    close([each["score"] for each in tei], [each.score for each in ranked])


def test_long_text_is_cut_at_either_end_and_the_answer_says_so(server):
    def embed(text, **options):
        return server.http("POST", "/v1/embeddings", {"input": ["a", text], **options})[1]

    words = ["a", "d", "c"] * 50 + ["b"] * 50
    for side, kept in (("right", words[:158]), ("Left", words[-158:])):
        cut, whole = embed(" ".join(words), truncation_direction=side), embed(" ".join(kept))
        assert (cut["truncated"], whole["truncated"]) == ([1], [])
        close(cut["data"][1]["embedding"], whole["data"][1]["embedding"])


@pytest.mark.parametrize(
    ("path", "body", "status", "words"),
    [
        ("/v1/embeddings", {"input": [[1, 2]]}, 400, "check_embedding_ctx_length=False"),
        ("/v1/embeddings", {"input": []}, 400, "input is empty"),
        ("/v1/embeddings", {}, 400, "key 'input' not found"),
        ("/v1/embeddings", "[" * 99, 400, "nested more than"),
        ("/v1/embeddings", {"input": "a", "dimensions": 17}, 400, "from 1 to 16"),
        ("/v1/embeddings", {"input": "a", "model": "shapes"}, 400, "is no embedding model"),
        ("/v1/embeddings", {"input": "a", "encoding_format": "hex"}, 400, "float or base64"),
        ("/embed", {"inputs": ["a", LONG], "truncate": False}, 422, "text 1: it has 302 tokens"),
        ("/embed", {"inputs": "a", "prompt_name": "x"}, 422, "the prompts are"),
        ("/tokenize", {"inputs": "a"}, 422, "name one of"),
        ("/models/sorter/predict", {"inputs": ["a", "b", "c"]}, 422, "a text, a pair"),
    ],
)
def test_a_refusal_has_the_form_of_its_protocol(server, path, body, status, words):
    got, reply = server.http("POST", path, body)
    assert got == status
    assert words in (reply["error"]["message"] if path.startswith("/v1") else reply["error"])


def test_answers_are_as_the_openapi_file_says(tmp_path):
    small_folder(tmp_path / "vectors")
    small_folder(tmp_path / "ranker", labels=1)
    body = {"input": "a", "inputs": "a", "query": "a", "texts": TEXTS, "documents": TEXTS}
    write(tmp_path, {"tokens": "secret"})
    with Daemon(tmp_path, "--token-file", tmp_path / "tokens") as daemon:
        paths = daemon.http("GET", "/openapi.json")[1]["paths"].items()
        routes = [(p, *each) for p, item in paths for each in item.items() if "tags" in each[1]]
        assert len(routes) == 8
        for path, method, operation in routes:
            path = "/models/vectors" * (path in ("/info", "/tokenize")) + path
            call = (method.upper(), path, json.dumps(body) if method == "post" else None)
            assert daemon.http(*call)[0] == 401
            status, reply = daemon.http(*call, {"Authorization": "Bearer secret"})
            assert status == 200, reply
            schema = operation["responses"]["200"]["content"]["application/json"]["schema"]
            OAS30Validator(schema).validate(reply)
        assert daemon.metric("inferry_requests_total", model="vectors", code="OK") == 2


def test_the_page_ranks_texts(server, chromium):
    with Browser(*chromium) as page:
        page.open(server.http_url)
        page.wait(
            lambda: page.each("#text-model option", "e.value") == ["ranker", "sorter", "vectors"]
        )
        page.find("#text-model option[value=vectors]").click()
        page.find("#query").send_keys("a b")
        page.find("#texts").send_keys("<b>d</b>\na b")
        page.find("#text-panel button").click()
        page.wait(lambda: page.texts("#text-results .label") == ["a b", "<b>d</b>"])
        assert page.texts("#text-results .score")[0] == "1.000"


@trial("Texts in a request")
def test_the_most_texts(limit, server):
    assert len(server.http("POST", "/embed", {"inputs": ["a"] * limit.value})[1]) == limit.value
    limit.refused(server.http("POST", "/embed", {"inputs": ["a"] * (limit.value + 1)}))


@trial("A text, and all texts of a `/tokenize` call")
def test_the_longest_text(limit, server):
    text = "a " * (limit.value // 2)
    assert server.http("POST", "/embed", {"inputs": text})[0] == 200
    for path in ("/embed", "/models/vectors/tokenize"):
        limit.refused(server.http("POST", path, {"inputs": text + "a"}))


@trial("A JSON file of a text model's folder")
def test_the_largest_file(limit, tmp_path):
    with (small_folder(tmp_path / "m") / "tokenizer.json").open("a") as file:
        file.truncate(limit.value + 1)
    with Daemon(tmp_path, wait_for="no model could be loaded") as daemon:
        limit.logged(daemon.log())
