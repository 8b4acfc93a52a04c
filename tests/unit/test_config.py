"""kappwrap.yaml, flags, and the order among apps."""

import json

import jsonschema
import pytest
import yaml

from kappwrap.errors import BadInput
from kappwrap.report.schemas import SCHEMAS
from kappwrap.spec.config import load_config
from kappwrap.spec.durations import seconds
from tests.support import ROOT, chart, configmap, secret
from tests.support.checks import config

FLEET = "apps: {a: {}}\nclusters:\n" + "".join(f"  c{n}: {{context: c{n}}}\n" for n in range(12))


@pytest.fixture
def load(tmp_path):
    def load(text, flags=None, picked=()):
        (tmp_path / "k.yaml").write_text(text)
        return load_config(str(tmp_path / "k.yaml"), flags or {}, picked)

    return load


@pytest.mark.parametrize(
    ("text", "message", "hint"),
    [
        pytest.param("apps:\n  web:\n    fils: [a]\n", r"k.yaml:3: apps.web.fils: unknown key", "files", id="key"),
        pytest.param("\n\naps: {}\n", r"k.yaml:3: aps: unknown key", "apps", id="top"),
        pytest.param("apps: {}\nclusters:\n  eu: {contxt: a}\n", r":3: clusters.eu.contxt", "context", id="cluster"),
        pytest.param(
            "apps:\n  web:\n    ignore:\n    - path: [a]\n", r":4: apps.web.ignore\[0\].path", "paths", id="nested"
        ),
        pytest.param("apps:\n  web:\n    files: k8s\n", ":3: .*expected a list, got text", "", id="type"),
        pytest.param(
            "apps:\n  web:\n    chart: c\n    chartVersion: 1.10\n", ":4: .*expected text", "quotes", id="number"
        ),
        pytest.param("apps:\n  Web: {}\n", ":2: .*not a valid name", "53", id="name"),
        pytest.param("defaults:\n  timeout: soon\napps: {a: {}}\n", ":2: defaults.timeout", "90s", id="default"),
        pytest.param("defaults:\n  allowDataLoss: true\napps: {}\n", ":2: .*not accepted", "each app", id="data-loss"),
        pytest.param("apps:\n  a: {}\n  a: {}\n", ":3: the key 'a' is given twice", "", id="twice"),
        pytest.param("apps:\n  a: {needs: [dbb]}\n  db: {}\n", ":2: .*no dbb", "db", id="needs"),
        pytest.param(
            "apps:\n  a: {needs: [b]}\n  b: {needs: [c]}\n  c: {needs: [a]}\n", "a -> b -> c -> a", "", id="cycle"
        ),
        pytest.param("apps:\n  a: {chart: c, files: [f]}\n", "no manifest files", "--values", id="files-and-chart"),
        pytest.param("apps:\n  a: {ignore: [{paths: [/spec/x]}]}\n", ":2: .*not a field path", "spec.", id="pointer"),
        pytest.param("apps:\n  a: {ignore: [{paths: [a], kind: job}]}\n", ":2: .*no kind", "Deployment", id="kind"),
        pytest.param("apps:\n  a: {readiness: [{kind: A, group: a/v1}]}\n", ":2: .*a version", "apps", id="group"),
        pytest.param("apps: {}\nclusters:\n  eu: {context: a, namespace: b}\n", ":3: .*only says", "own", id="home"),
        pytest.param("version: 2\napps: {}\n", ":1: version", "upgrade", id="version"),
        pytest.param("# nothing\n", "lists no apps", "", id="empty"),
    ],
)
def test_a_fault_is_named_with_its_line_and_a_next_step(text, message, hint, load):
    with pytest.raises(BadInput, match=message) as caught:
        load(text)
    assert caught.value.hint and hint in caught.value.hint


def test_flags_override_keys_which_override_defaults(load, tmp_path):
    text = "defaults: {timeout: 1m, namespace: d, set: [a=1]}\n"
    text += "apps:\n  a: {chart: ./c, namespace: own, set: [b=2]}\n  b: {files: [k8s]}\n"
    first, second = (entry.app for entry in load(text, {"timeout": "2m", "set": ["c=3"]}).entries)
    assert (first.timeout, first.namespace, first.set, first.chart) == (
        "2m",
        "own",
        ["a=1", "b=2", "c=3"],
        f"{tmp_path}/c",
    )
    assert (second.namespace, list(second.set), second.files) == ("d", [], [f"{tmp_path}/k8s"])


def test_order_holds_through_an_app_that_was_not_picked(load):
    stack = load("apps:\n  web: {needs: [api]}\n  api: {needs: [db]}\n  db: {}\n").picking(["web", "db"], [], None)
    assert stack.prerequisites() == {(None, "web"): [(None, "db")], (None, "db"): []}


def test_shards_cover_every_cluster_once_and_are_stable(load):
    def shards(text):
        return [set(load(text).picking([], [], f"{index}/3").clusters) for index in range(3)]

    before, after = shards(FLEET), shards(FLEET + "  new: {context: new}\n")
    assert sum(map(len, before)) == len(set().union(*before)) == 12 and all(before)
    assert [each - {"new"} for each in after] == before


@pytest.mark.parametrize(("shard", "said"), [("0/7", "would separate"), ("2/2", "not I/N"), ("a", "not I/N")])
def test_a_bad_shard_is_refused(shard, said, load):
    with pytest.raises(BadInput, match=said):
        load(FLEET + "  late: {context: x, needs: [c0, c1]}\n").picking([], [], shard)


@pytest.mark.parametrize(("text", "expected"), [("90s", 90), ("1h30m", 5400), ("0", 0), (1.5, 1.5), ("250ms", 0.25)])
def test_durations(text, expected):
    assert seconds(text) == expected


def test_the_schema_accepts_real_files_and_rejects_a_misspelling():
    validator = jsonschema.Draft202012Validator(SCHEMAS["config"]())
    for path in (ROOT / "configs/stack/kappwrap.yaml", ROOT / "tests/fixtures/v1/kappwrap.yaml"):
        validator.validate(yaml.safe_load(path.read_text()))
    assert not validator.is_valid({"apps": {"web": {"fils": []}}})


@pytest.mark.parametrize(
    ("argv", "said"),
    [
        pytest.param(["deploy", "--nope"], "No such option", id="flag"),
        pytest.param(["deplyo"], "No such command", id="command"),
        pytest.param(["deploy", "-f", "x"], "no app is named", id="no-app"),
        pytest.param(["deploy", "-a", "x"], "has no source", id="no-source"),
        pytest.param(["deploy", "-a", "x", "-f", "absent"], "cannot read absent", id="file"),
        pytest.param(["deploy", "-a", "x", "--chart", "./absent"], "does not exist", id="chart"),
        pytest.param(["inspect", "-a", "x", "--timeout", "soon"], "--timeout: 'soon'", id="duration"),
        pytest.param(["inspect", "-a", "x", "--kubeconfig", "/dev/null"], "holds no context", id="kubeconfig"),
        pytest.param(["inspect", "-a", "x", "--report", "absent/r.md"], "cannot write", id="report"),
        pytest.param(["inspect", "-a", "x", "--report", "r.pdf"], "names no format", id="ending"),
        pytest.param(["plan", "-a", "x", "-f", "x.json", "--out", "./x.json"], "also uses it", id="overwrite"),
        pytest.param(["plan", "-a", "x", "--out", "p.json", "--report", "p.json"], "also uses it", id="outputs"),
        pytest.param(["deploy", "--plan", "/dev/null"], "not a plan file", id="plan"),
    ],
)
def test_bad_usage_gives_exactly_one_result(argv, said, kw_offline):
    result = json.loads(kw_offline(*argv, "-o", "json", expect=2).stdout)
    assert result["error"]["code"] == "bad_input" and said in result["error"]["message"] and result["error"]["hint"]


def test_an_apps_flags_are_accepted_by_every_command_for_an_app(kw_offline):
    flags = ["-a", "x", "-f", ROOT / "configs/guestbook", "--atomic", "--adopt", "-y", "--history-max", "3"]
    assert "kind: Deployment" in kw_offline("render", *flags, expect=0).stdout
    assert "--atomic" not in kw_offline("render", "--help").stdout


def test_help_has_examples_and_completion_knows_the_commands(kw_offline):
    assert "kappwrap deploy -a shop" in kw_offline("deploy", "--help", expect=0).stdout
    assert "_KAPPWRAP_COMPLETE" in kw_offline("completion", "zsh", expect=0).stdout
    env = {"_KAPPWRAP_COMPLETE": "bash_complete", "COMP_WORDS": "kappwrap ro", "COMP_CWORD": "1"}
    assert kw_offline(env=env, expect=0).stdout == "plain,rollback\n"


@pytest.mark.parametrize(
    ("argv", "said"),
    [
        pytest.param(["deploy", "-c", "kappwrap.yaml", "-f", "x"], "-f: the file has several apps", id="source"),
        pytest.param(["deploy", "--set", "a=b"], "--set: it applies only to a chart", id="value"),
        pytest.param(["delete", "--all", "--context", "eu"], "--context has no effect", id="context"),
        pytest.param(["delete", "-a", "wbe", "-n", "shop"], "no app named wbe", id="unlisted"),
    ],
)
def test_a_flag_that_would_be_passed_over_is_refused(argv, said, kw_offline, tmp_path):
    apps = {name: {"manifests": [configmap(name)]} for name in ("web", "db")}
    config(tmp_path, clusters={name: {"context": name} for name in ("eu", "us")}, apps=apps)
    assert said in kw_offline(*argv, "-o", "json", expect=2).error["message"]


def test_a_local_chart_must_be_the_version_that_is_asked_for(kw_offline, tmp_path):
    render = ("render", "-a", "x", "--chart", chart(tmp_path / "chart", [configmap()], version="1.2.0"))
    kw_offline(*render, "--chart-version", "1.2.0", expect=0)
    assert "is version 1.2.0" in kw_offline(*render, "--chart-version", "2.0.0", expect=2).stderr


def test_a_secret_reference_that_stays_text_is_warned_of(kw_offline, tmp_path):
    misplaced = {"map": configmap(data={"p": "secret://env/P"}), "inside": secret(data={"p": "u:secret://env/P@db"})}
    config(tmp_path, apps={name: {"manifests": [obj]} for name, obj in {**misplaced, "fine": secret()}.items()})
    rendered = kw_offline("render", "-o", "json", expect=0).apps
    assert {name for name, app in rendered.items() if "stays text" in str(app["warnings"])} == set(misplaced)
