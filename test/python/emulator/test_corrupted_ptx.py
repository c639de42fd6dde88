"""Damaged PTX runs or gives an error that says where; test/fuzz searches harder."""

import random
import re

import pytest
from foreign import aligned, compile_cuda

import gpuc
from gpuc import emulator

TOKEN = re.compile(r"\s+|[%.$]?\w+|.")
STRANGERS = ["", "-", "_", "!", "|", "{", "}", "[", "]", "0", "-1", "0xffffffffffffffff", "1e999"]


def damage(tokens, rng):
    tokens = list(tokens)
    at = rng.randrange(len(tokens))
    match rng.randrange(4):
        case 0:
            del tokens[at:]
        case 1:
            tokens[at] = rng.choice(STRANGERS)
        case 2:
            tokens.insert(at, chr(rng.randrange(256)))
        case 3:
            # A token of the same kind usually parses, and so reaches the decoders.
            tokens[at] = rng.choice([token for token in tokens if token[0] == tokens[at][0]])
    return "".join(tokens)


@pytest.mark.parametrize(
    ("source", "entry"), [("control_flow.cu", "interpret"), ("warp_mma.cu", "transposed")]
)
def test_damaged_kernels(source, entry):
    body = re.search(rf"\.entry {entry}\(.*?^}}", compile_cuda(source), re.DOTALL | re.MULTILINE)[0]
    tokens = TOKEN.findall(".version 9.0\n.target sm_90a\n.address_size 64\n" + body)
    wide = [width == "64" for width in re.findall(r"\.param \.u(\d+)", body)]
    rng = random.Random(0)
    errors = []
    for _ in range(500):
        args = [aligned(4096) if is_pointer else 1 for is_pointer in wide]
        try:
            emulator.launch(damage(tokens, rng), entry, block=32, args=args, max_steps=500)
        except gpuc.Error as error:
            errors.append(error)
    about_text = {emulator.ParseError, emulator.UnsupportedError}
    assert {type(error) for error in errors} > about_text
    messages = [str(error) for error in errors if type(error) in about_text]
    assert [message for message in messages if not re.match(r"ptx:\d+", message)] == []
