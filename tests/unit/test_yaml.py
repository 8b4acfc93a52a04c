"""Reading YAML as Kubernetes does, and writing it so that it reads back."""

import json
import random
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kappwrap.errors import BadInput
from kappwrap.manifest.reader import read_documents, read_value
from kappwrap.manifest.writer import engine_text, yaml_text
from tests.support import tool

CLEAN = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {}\n"
TWO = f"{CLEAN.format('a')}---\n{CLEAN.format('b')}"
AS_JSON = [json.dumps({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}}) for name in "ab"]
BOMB = "a0: &a0 [xxxxxxxxxx]\n" + "".join(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12))
TRICKY = [
    "y",
    "No",
    "~",
    "",
    "1e3",
    "08",
    "0x1F",
    "12:30",
    "=",
    "<<",
    "- a",
    "a: b",
    "a #b",
    " a",
    "a\n",
    "\na",
    "a\n\n",
    "a\n b",
    "---",
    "1m",
]
TEXT = st.text(max_size=12) | st.sampled_from(TRICKY)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**53), 2**53) | st.sampled_from([0.5, 1e-7, 1e300]) | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
)


def by_kubectl(spec):
    text = f"apiVersion: example.test/v1\nkind: Widget\nmetadata: {{name: a}}\n{spec}"
    argv = [tool("kubectl"), "label", "--local", "-f", "-", "a=b", "-o", "json"]
    return json.loads(subprocess.run(argv, input=text, capture_output=True, text=True, check=True).stdout)["spec"]


def test_random_plain_scalars_are_typed_as_kubectl_types_them():
    chooser = random.Random(3)
    pieces = [*"0011789", "_", ".", "e", "E", "+", "-", "x", "0o", "0b", "F", ":", "on", "y", "No", "null", "~", "="]
    words = {"".join(chooser.choices(pieces, k=chooser.randint(1, 5))) for _ in range(5000)}
    scalars = sorted(word for word in words if word != "-" and not word.endswith(":"))
    spec = "spec:\n" + "".join(f"- {word}\n" for word in scalars)

    ours, theirs = read_value(spec.encode(), "x")["spec"], by_kubectl(spec)

    assert [
        (word, a, b)
        for word, a, b in zip(scalars, ours, theirs, strict=True)
        if a != b or isinstance(a, bool) != isinstance(b, bool)
    ] == []


def test_keys_merges_and_tags_are_read_as_kubectl_reads_them():
    spec = "spec:\n  base: &b {a: 2}\n  m: {a: 1, <<: *b}\n  on: 1\n  80: 2\n"
    spec += "  t: [!!str 1, !!binary aGk=, !!float 1, !own x]\n  d: 1\n  d: 2\n"
    assert read_value(spec.encode(), "x")["spec"] == by_kubectl(spec)


def test_written_yaml_reads_back_in_kubectl():
    value = {"items": [*TRICKY, "é🚀\u2028\x7f", {"a\nb": ["x\ny\n", ["z\nz"]]}], **dict.fromkeys(TRICKY[:9], 1)}
    assert by_kubectl(yaml_text({"spec": value})) == value


@given(VALUES)
def test_what_is_written_reads_back(value):
    for text in (yaml_text({"spec": value}), engine_text([{"spec": value}])):
        assert read_value(text.encode(), "x") == {"spec": value}


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(b"\xef\xbb\xbf" + TWO.encode(), id="bom"),
        pytest.param(TWO.replace("---\n", "---\n\ufeff").encode(), id="bom-after-separator"),
        pytest.param(TWO.encode("utf-16"), id="utf-16"),
        pytest.param(TWO.replace("\n", "\r\n").encode(), id="crlf"),
        pytest.param(f"# head\n---\n# only a comment\n--- # note\n{TWO}---".encode(), id="comments"),
        pytest.param(TWO.replace("---", "...").encode(), id="dots"),
        pytest.param(f"%YAML 1.1\n---\n{TWO}".encode(), id="directive"),
        pytest.param("\n".join(AS_JSON).encode(), id="json-stream"),
        pytest.param("".join(f"--- {each}\n" for each in AS_JSON).encode(), id="json-on-the-separator"),
        pytest.param(
            b"{apiVersion: v1, kind: ConfigMapList, items: [{metadata: {name: a}}, {metadata: {name: b}}]}",
            id="list",
        ),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(content):
    assert [each.object for each in read_documents(content, "x")] == [*map(json.loads, AS_JSON)]


@pytest.mark.parametrize(
    ("content", "said"),
    [
        pytest.param(f"{TWO}data:\n\tkey: x\n", "x:11: .*cannot start", id="tab"),
        pytest.param(f"{TWO}data: [\n", "x:1[01]: ", id="unclosed"),
        pytest.param(f"{TWO}---\nkind: Pod\n", "x:11: the document has no apiVersion", id="no-version"),
        pytest.param(TWO.replace("ConfigMap", "configmap"), "x:1: 'configmap' is not a kind", id="kind"),
        pytest.param("- a\n", "x:1: this is a list", id="array"),
        pytest.param("a: {{ .Values.x }}\n", "x:1: a key must be text", id="template"),
        pytest.param("a: *b\n", "x:1: the alias", id="alias"),
        pytest.param("a: b\n\x00", "x:2: the character U\\+0000", id="null"),
        pytest.param(b"a: b\nc: caf\xe9", "x:2: this is not UTF-8", id="latin-1"),
        pytest.param("a: " + "[" * 200 + "]" * 200, "200 levels", id="deep"),
        pytest.param("a: " + "[" * 100_000, "x:1: .*(depth|deep)", id="far-too-deep"),
        pytest.param('{"a":' * 201 + "1" + "}" * 201, "200 levels", id="deep-json"),
        pytest.param(BOMB, "aliases expand", id="bomb"),
        pytest.param(f"---\n{AS_JSON[0]}\n" * 50_001, "50,000 objects", id="many"),
    ],
)
def test_bad_input_is_named_with_its_place(content, said):
    with pytest.raises(BadInput, match=said):
        read_documents(content if isinstance(content, bytes) else content.encode(), "x")
