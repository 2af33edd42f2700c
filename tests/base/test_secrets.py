import base64
import html
import json
import shlex
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support import run_process, tree
from twogate.base import secrets

SECRET = 'p@ss/wörd "1"+&=\\x'
ENCODINGS = {
    "plain": str,
    "url": lambda value: quote(value, safe=""),
    "url path": quote,
    "form": quote_plus,
    "url twice": lambda value: quote(quote(value, safe=""), safe=""),
    "json": lambda value: json.dumps(value)[1:-1],
    "json in UTF-8": lambda value: json.dumps(value, ensure_ascii=False)[1:-1],
    "json with escaped slashes": lambda value: json.dumps(value)[1:-1].replace("/", "\\/"),
    "json in json": lambda value: json.dumps(json.dumps(value)[1:-1])[1:-1],
    "html": html.escape,
    "bytes": lambda value: repr(value.encode())[2:-1],
}


def masked(value, text):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(secrets, "_handed_out", set())
        patch.setenv("DATABASE", value)
        secrets.secret("DATABASE")
        return secrets.mask(text)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_secret_is_hidden_however_it_is_escaped(encoding):
    assert masked(SECRET, f"refused [{ENCODINGS[encoding](SECRET)}]") == "refused [***]"


@given(
    st.text("ab1/+=&% \"'\\é😀\n", min_size=6, max_size=20).map("Z{}Z".format),
    st.sampled_from(sorted(ENCODINGS)),
)
def test_any_secret_is_hidden_in_any_of_these_encodings(value, encoding):
    assert masked(value, f"[{ENCODINGS[encoding](value)}]") == "[***]"


def test_lower_case_percent_codes_and_a_shells_backslashes_hide_nothing():
    assert masked("abc/def ghi", "abc%2fdef%20ghi abc/def\\ ghi") == "*** ***"
    assert masked("abc/def ghi", shlex.quote("abc/def ghi")) == "'***'"


@pytest.mark.parametrize("user", ["", "a:", "ab:", "abc:"])
def test_a_secret_is_hidden_inside_base64(user):
    encoded = base64.b64encode(f"{user}{SECRET}".encode()).decode()
    assert len(masked(SECRET, encoded).replace("***", "")) <= 9


def test_text_that_only_resembles_a_secret_is_kept():
    assert masked(SECRET, "p@ss/word is not it") == "p@ss/word is not it"


KEY_BODY = [f"b3BlbnNzaC1rZXktdjEAAAAABG5vbmUDUMMY{n}" for n in range(30)]
KEY_WORDS = "RSA PRIVATE" + " KEY"
KEY = "\n".join([f"-----BEGIN {KEY_WORDS}-----", *KEY_BODY, f"-----END {KEY_WORDS}-----"])


@pytest.mark.parametrize(
    "text", [KEY, KEY[:200], KEY[200:], json.dumps(KEY), " ".join(KEY.split())]
)
def test_a_private_key_is_hidden_whole_or_cut(text):
    assert "DUMMY" not in secrets.mask(f"cannot load {text}")


def test_the_text_around_a_private_key_is_kept():
    assert secrets.mask(f"cannot load {KEY} (bad)") == "cannot load *** (bad)"


@pytest.mark.parametrize("joint", ["\n    ", " ", "\r\n> "])
def test_a_secret_of_several_lines_is_hidden_however_they_are_joined(joint):
    assert "DUMMY" not in masked("\n".join(KEY_BODY), joint.join(KEY_BODY[3:]))


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("postgres://app:a/b+1@db:5432/x", "postgres://app:***@db:5432/x"),
        ("amqp://app:12/b@c@mq", "amqp://app:***@mq"),
        ("https://app:a/b@host/x", "https://app:***@host/x"),
        ("http://host:8080/@scope/name", "http://host:8080/@scope/name"),
        ('db_password = "plain"', 'db_password = "***"'),
        ("Server=db;Pwd=plain;", "Server=db;Pwd=***;"),
        ("login pwd=plain failed", "login pwd=*** failed"),
        ("CREATE USER a PASSWORD 'two words';", "CREATE USER a PASSWORD '***';"),
        ("> Cookie: a=1; sid=2\nrefused", "> Cookie: ***\nrefused"),
        ("deploy --db-password h4rd2guess failed", "deploy --db-password *** failed"),
        ("Command ['up', '--token', 'h4rd2guess']", "Command ['up', '--token', '***']"),
        ("curl -sS -u app:h4rd2guess https://host", "curl -sS -u app:*** https://host"),
        ("mysqldump -uroot -ph4rd2guess shop", "mysqldump -uroot -p*** shop"),
        ("--token is required: --token TOKEN", "--token is required: --token TOKEN"),
        ("mysql --port 3306 -p shop; id -u a:b", "mysql --port 3306 -p shop; id -u a:b"),
        ("open app:h4rd2guess@tcp(db:3306)/x", "open app:***@tcp(db:3306)/x"),
        ("<password>two words</password>", "<password>***</password>"),
        ("sk_live_" + "a1" * 12, "***"),
        ("npm_config_registry_is_not_set_at_all", "npm_config_registry_is_not_set_at_all"),
    ],
)
def test_a_credential_is_known_by_its_shape(text, shown):
    assert secrets.mask(text) == shown


@pytest.mark.parametrize(
    "name", ["db_password", "dbPass", "TF_VAR_api_token", "MYSQL_PWD", "VENDOR"]
)
def test_record_stores_no_secret_that_a_name_or_a_setting_points_to(home, name):
    (home / "healthchecks/jobs.md").write_text('```toml\n[repair]\npass_env = ["VENDOR"]\n```\n')
    done = run_process("record", "job", "--error", "refused h4rd2guess", env={name: "h4rd2guess"})
    assert done.returncode == 0, done.stderr
    assert json.loads((home / "memory/runs.jsonl").read_text())["error"] == "refused ***"


def test_the_password_of_a_url_in_the_environment_is_hidden_on_its_own(home):
    urls = {"DB": "postgres://app:h4rd%2Fguess@db/x", "TEST_DB": "postgres://app:postgres@db/x"}
    run_process("record", "job", "--error", "postgres refused h4rd/guess", env=urls)
    assert json.loads((home / "memory/runs.jsonl").read_text())["error"] == "postgres refused ***"


def test_a_variable_that_a_setting_names_reaches_no_report_or_issue(home):
    source = '[source]\ntype = "runs"\npath = "runs.jsonl"\n'
    channel = '[[notify]]\ntype = "webhook"\nurl_env = "PAGER"\n'
    (home / "healthchecks/jobs.md").write_text(f"```toml\n{source}{channel}```\n")
    url = "http://127.0.0.1:9/hook/DUMMY"
    rows = [
        {"skill": "a", "ts": f"2026-03-18T0{hour}:00Z", "status": "failed", "error": f"POST {url}"}
        for hour in (1, 5, 9)
    ]
    (home / "runs.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    done = run_process("check", "--record", "--at", "2026-03-18T10:00Z", env={"PAGER": url})
    stored = b"".join(tree(home / "memory").values()).decode()
    assert "POST" in stored and "DUMMY" not in stored + done.stdout + done.stderr
