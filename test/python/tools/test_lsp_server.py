"""gpuc-lsp-server, spoken to as an editor would."""

import json

import pytest

DOCUMENT = {"uri": "file:///kernel.mlir"}


@pytest.fixture
def converse(run_tool):
    """Opens a text and sends messages. Returns each list of diagnostics, and each answer."""

    def run(text, *messages):
        opened = {**DOCUMENT, "languageId": "mlir", "version": 1, "text": text}
        messages = [
            ("initialize", {"capabilities": {}}),
            ("textDocument/didOpen", {"textDocument": opened}),
            *messages,
            ("shutdown", None),
            ("exit", None),
        ]
        stream = b""
        for number, (method, params) in enumerate(messages):
            is_request = "/did" not in method and method != "exit"
            message = {"jsonrpc": "2.0", "method": method, "params": params}
            body = json.dumps(message | ({"id": number} if is_request else {})).encode()
            stream += b"Content-Length: %d\r\n\r\n%s" % (len(body), body)
        result = run_tool("gpuc-lsp-server", input=stream, text=False)
        assert result.returncode == 0, result.stderr
        parts = result.stdout.split(b"Content-Length: ")[1:]
        replies = [json.loads(part.partition(b"\r\n\r\n")[2]) for part in parts]
        diagnostics = [reply["params"]["diagnostics"] for reply in replies if "method" in reply]
        return diagnostics, [reply["result"] for reply in replies if "id" in reply][1:-1]

    return run


def locate(text, word):
    before = text[: text.index(word)]
    return {"line": before.count("\n"), "character": len(before.rpartition("\n")[2])}


def test_the_examples_have_no_errors(converse, examples):
    texts = [path.read_text() for path in sorted(examples.rglob("*.mlir"))]
    edits = [
        {"textDocument": {**DOCUMENT, "version": version}, "contentChanges": [{"text": text}]}
        for version, text in enumerate(texts, start=2)
    ]
    diagnostics, _ = converse("", *(("textDocument/didChange", edit) for edit in edits))
    assert diagnostics == [[]] * (1 + len(texts))


def test_an_error_of_a_verifier_is_located(converse, examples):
    text = (examples / "vector_add.mlir").read_text().replace("%c[%i]", "%c[%i, %i]")
    [[error]], _ = converse(text)
    assert "tile.store" in error["message"]
    assert error["range"]["start"] == locate(text, "tile.store")


def ask(method, text, word, skip):
    position = locate(text, word)
    position["character"] += skip
    return f"textDocument/{method}", {"textDocument": DOCUMENT, "position": position}


def test_hover_and_definition(converse, examples):
    text = (examples / "gemm.mlir").read_text()
    questions = (ask(method, text, "%x, %y", 1) for method in ("hover", "definition"))
    _, (hover, [definition]) = converse(text, *questions)
    assert "tensor<128x64xbf16>" in hover["contents"]["value"]
    assert definition["range"]["start"] == locate(text, "%x = ")


def test_completion(converse):
    text = "func.func @f() {\n  tile.\n}"
    _, [completion] = converse(text, ask("completion", text, "tile.", len("tile.")))
    assert {"load", "mma", "reduce"} <= {item["label"] for item in completion["items"]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        pytest.param("#deep = " + "[" * 100_000, "nested too deeply", id="nesting"),
        pytest.param("func.return %x#2000000000 : i1", "so many results", id="a result number"),
    ],
)
def test_text_that_asks_too_much_is_an_error_like_any_other(converse, text, message):
    [[error]], _ = converse(text)
    assert message in error["message"]


def test_the_parser_stops_in_a_region_whose_values_were_used_too_early(converse, unfinished_region):
    question = ask("completion", unfinished_region, "tile.\n", len("tile."))
    [[error]], answers = converse(unfinished_region, *[question] * 20)
    assert error["range"]["start"] == locate(unfinished_region, "tile.\n")
    assert all("load" in {item["label"] for item in answer["items"]} for answer in answers)
