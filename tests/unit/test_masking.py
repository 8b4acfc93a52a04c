import base64
import itertools
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kappwrap.manifest.masking import MaskedStream, Masker, masked_pair

SECRET = "hunter2-påss"


@given(st.lists(st.integers(0, 80), max_size=6))
def test_a_value_is_masked_however_the_pipe_splits_it(cuts):
    text = f"a {SECRET} b {base64.b64encode(SECRET.encode()).decode()} hun".encode()
    stream, edges = MaskedStream(Masker([SECRET])), [0, *sorted(cuts), None]
    pieces = [stream.feed(text[start:end]) for start, end in itertools.pairwise(edges)]
    shown = "".join(pieces) + stream.finish()
    assert re.fullmatch(r"a \*\*\* b \*\*\*\S{0,4} hun", shown)  # the last, partial group of the base64 may be left


def test_other_text_is_not_held_back():
    assert MaskedStream(Masker([SECRET])).feed(b"applying...") == "applying..."


@pytest.mark.parametrize("prefix", ["", "u", "u:"])
def test_a_value_inside_longer_base64_is_masked(prefix):
    assert "***" in Masker([SECRET]).text(base64.b64encode(f"{prefix}{SECRET}@host".encode()).decode())


@pytest.mark.parametrize("others", [0, 300])
def test_six_characters_is_the_shortest(others):
    masker = Masker(["12345", "abcdef", *(f"{n:06}-other" for n in range(others))])
    assert masker.text("12345 abcdef") == "12345 ***"


def test_a_masked_pair_differs_exactly_where_the_values_do():
    old, new = masked_pair(
        {"same": "1", "turned": "2", "gone": "3"}, {"same": "1", "turned": "4", "new": "5"}, Masker(), everything=True
    )
    assert (old["same"] == new["same"], old["turned"] == new["turned"], {*old} ^ {*new}) == (
        True,
        False,
        {"gone", "new"},
    )
    assert not any(character.isdigit() for character in f"{old}{new}")
