import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aimem.store.base.redaction import MARK, redact, redacted_excerpt, secret_spans

# Made up, and put together here so that no scanner takes this file for a leak.
NOISE = "q7Zr4Kx9Tb2Wm8Lc5Vd1Hs6Ng3Jf0PyAeUo4"
KEY_BODY = "\n".join([NOISE + NOISE[:28]] * 3)
KEY_START, KEY_END = (f"-----{edge} OPENSSH PRIVATE KEY-----" for edge in ("BEGIN", "END"))

TOKENS = [
    *(prefix + NOISE for prefix in ("ghp_", "gho_", "github_pat_", "glpat-", "npm_", "hf_")),
    *(prefix + NOISE for prefix in ("sk-", "sk-ant-api03-", "sk-proj-", "sk_live_", "whsec_")),
    *(prefix + NOISE for prefix in ("xoxb-1234-", "AIza", "ya29.", "pypi-AgE", "dckr_pat_")),
    f"123456789:AA{NOISE[:33]}",
    "AKIA" + NOISE[:16].upper(),
    f"SG.{NOISE[:22]}.{NOISE}",
    f"eyJ{NOISE}.eyJ{NOISE}.{NOISE}",
    f"{KEY_START}\n{KEY_BODY}\n{KEY_END}",
    f"{KEY_START}\nProc-Type: 4,ENCRYPTED\n\n{KEY_BODY}\n{KEY_END}",
    f"{KEY_START}\n{KEY_BODY}",
]
IN_PLACE = [
    ("postgres://u:{}@host/db", "pw"),
    ("redis://:{}@cache:6379", "p@ss#1"),
    ("DB_PASSWORD={} make run", "correct_horse"),
    ("export PGPASSWORD={}", "ab(c9"),
    ("password={}&user=me", "swordfish"),
    ("Server=db;Pwd={};Encrypt=yes", "swordfish"),
    ("password: {}\nport: 5432", "swordfish"),
    ("password = {}", "hunter2"),
    ("password: str = '{}'", "swordfish"),
    ('{{"password": "{}", "user": "me"}}', "two words"),
    ('{{\\"password\\": \\"{}\\"}}', "swordfish"),
    ('connect(token=load(password="{}"))', "swordfish"),
    ("os.environ['API_KEY'] = '{}'", "abcdefgh"),
    ("**Password:** {} (staging)", "hunter2"),
    ("The admin password is `{}`.", "hunter2"),
    ("The API key is {}.", NOISE),
    ("aws_secret_access_key = {}", "wJr/" + NOISE),
    ("STRIPE_KEY={}", NOISE),
    ("//registry.example.com/:_authToken={}", NOISE),
    ("client_secret: {}", "0123456789abcdef" * 2),
    ("<password>{}</password>", "swordfish"),
    ("deploy --token {} --force", NOISE),
    ("deploy --password={}", "swordfish"),
    ("mysql -u root -p{} shop", "swordfish"),
    ("curl -s -u admin:{} localhost", "swordfish"),
    ('curl -H "Authorization: Bearer {}"', NOISE),
    ("Authorization: Basic {}", "dXNlcjpwYXNz=="),
    ("https://hooks.slack.com/services/{}", f"T0000AAAA/B0000BBBB/{NOISE}"),
    ("TOKEN={}", NOISE * 20),
    ("mongodb+srv://admin:{}@cluster/db", "sword/fish"),
    ("git clone https://{}@example.com/shop", "0123456789abcdef" * 2),
    ("Cookie: session={}", f"{NOISE}; csrf=q7Zr"),
    ("client_secret={}", "swordfishandchips"),
    ("password={} host=db", "correct_horse_battery"),
    ("API_KEY={}", "abc123"),
    ("DB_PASSWORD_PROD={}", "hunter2Xk9qL"),
    ("DB_PASSWORD_STAGING={}", "swordfish"),
    ("PASSWORD2={}", "hunter2"),
    ("API_KEY_2={}", "9f8e7d6c5b4a39281706"),
    ("SECRET_VALUE: {}", "Zq81kLmnB72x"),
    ("GITHUB_TOKEN_READ_ONLY = '{}'", NOISE),
    ('{{"clientSecretOld": "{}"}}', NOISE),
    ("api-key-eu: {}", NOISE),
    ("smtpPass: {}", NOISE),
    ("APP_SECRET_KEY={}", "my_dev_value"),
    ("SECRET_KEY_BASE={}", "swordfish"),
    ("PASSWORD_RESET_TOKEN={}", "abc123"),
    ("password: {}", "correct-horse-battery-staple"),
    ("password={}", "rotated-every-90-days"),
    ("DB_PASSWORD={}", "my_secret_password"),
    ("postgres://app:{}@db", "secret"),
]
ORDINARY = [
    "Fixed in 3f2a1c9d8e7b6a5f4e3d2c1b0a9f8e7d6c5b4a39",
    "sha256:" + "0123456789abcdef" * 4,
    "CACHE_KEY=" + "0123456789abcdef" * 4,
    "Order 123e4567-e89b-12d3-a456-426614174000 and ctx_7k2m9q4x8b1d",
    "Use sk-learn-compatible-estimators and task-scheduler-configuration-v2",
    "max_tokens = 2000, token: str, password: str, secret: true",
    "password = os.environ['DB_PASSWORD']",
    "token = get_token(user)",
    "login(password=password, token=self.token, api_key=api_key)",
    "password=$DB_PASSWORD TOKEN=${TOKEN} API_KEY=<your key> SECRET=$(cat file)",
    "token: ${{ secrets.GITHUB_TOKEN }}",
    "API_KEY=your-key-here OPENAI_API_KEY=sk-...",
    "postgres://user:${PASSWORD}@host and http://localhost:8080?to=a@example.com",
    "http://localhost:port/users/me@example.com and redis://cache:6379/a@b",
    "connect(password=given_value, host=db_host) or password=args.password",
    "ssh://git@example.com:22/shop.git",
    "Password: hashed with argon2id. The token is refreshed hourly.",
    "The password is argon2id, never md5",
    "Set `API_KEY=` and `PASSWORD=` in the file",
    "PWD=/home/dev/shop SORT_KEY=created_at2 private_key: certs/dev.pem",
    "Unexpected token '}' at line 3; unexpected token: 'else'",
    "fetch(url, {credentials: 'same-origin'})",
    "Send a Bearer authentication-scheme-header",
    f"A key file starts with {KEY_START} on its own line",
    "Reset the admin password: `shopctl users reset`, or log in with --apikey @keys/dev",
    "mysql -u root -p shop; mkdir -p build",
    "tests/test_auth.py::test_password PASSED, bypass=1, compass: north",
    "Secret: rotated-every-90-days",
    "password: bcrypt-hashed",
    "password: minimum-12-characters",
    "The password is `argon2id-hashed`. **Token:** expires-after-15m",
    "TOKEN_URL=auth2.example.com/v2 PASSWORD_MIN_LENGTH=12 TOKEN_TTL=3600s PASSWORD_AUTH=disabled",
    "secretName: shop-tls-2031, SECRET_ID=q7Zr4Kx9Tb2Wm8Lc, token_bucket: uploads-eu-west-1",
    "PasswordAuth: publickey, password_field = form.fields[0], renderPass: 'shadow'",
    "postgres://user:password@host, sshpass -p passwort ssh --password path/to/file2",
    "Hide a part between `<private>` and `</private>`",
    "Load a PKey<Private> with ssh -i <private key>",
]


@pytest.mark.parametrize("token", TOKENS)
def test_a_vendor_token_or_private_key_goes_wherever_it_stands(token):
    assert redact(f"It printed ({token}) twice") == f"It printed ({MARK}) twice"


@pytest.mark.parametrize(("around", "secret"), IN_PLACE)
def test_only_the_secret_goes_from_a_url_assignment_or_command(around, secret):
    text = around.format(secret)
    assert redact(text) == around.format(MARK)
    assert [text[start:end] for start, end in secret_spans(text)] == [secret]
    assert secret_spans(redact(text)) == []


@pytest.mark.parametrize("text", ORDINARY)
def test_hashes_identifiers_and_placeholders_stay(text):
    assert redact(text) is text


PIECES = [*TOKENS, *ORDINARY, *(around.format(secret) for around, secret in IN_PLACE)]


@settings(max_examples=300)
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=8), max_size=6), st.sampled_from(" \n"))
def test_redacting_twice_changes_nothing_more(pieces, gap):
    once = redact(gap.join(pieces))
    assert redact(once) is once


@pytest.mark.parametrize(
    "unit",
    [
        *("token=", "password:'", "://a:", "eyJ-", "sk-a-", KEY_START, "curl ", "bearer "),
        *("a.", "A_", "cookie:a=", "://a1", "password=a_b,", "token_a", "tokenAa"),
        *("<private>", "</private>", "<private a='", "<private>a</private>", "<private "),
    ],
)
def test_hostile_repetition_keeps_what_follows_it_safe(unit):
    text = "token=" + unit * (64_000 // len(unit)) + f"\n@ ghp_{NOISE}"
    assert NOISE not in redact(text)


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("Ask <private>Ada</private> first", "Ask {0} first"),
        ("<PRIVATE>a\n\nb</Private > and <private why='hr'>c</private>.", "{0} and {0}."),
        ("A <private>b <private>c</private> d</private> e", "A {0} e"),
        ("Ask <private>Ada, and never close it", "Ask {0}"),
        ("A <private>b <private>c</private> d", "A {0}"),
        ("Run `ssh <private>ada</private>@host`", "Run `ssh {0}@host`"),
        (
            "Use `<private>`: x<private>y</private>, Key<Private>",
            "Use `<private>`: x{0}, Key<Private>",
        ),
    ],
)
def test_what_stands_between_private_tags_goes(text, kept):
    assert redact(text) == kept.format(MARK)


def test_an_excerpt_holds_nothing_private_whose_tag_lay_in_the_cut():
    output = f"{'a ' * 500}<private>{'zebra ' * 500}</private> end"
    assert redacted_excerpt(output, 100).endswith(f"a {MARK} end")


def test_an_excerpt_holds_no_half_of_a_secret_that_was_coloured_or_lay_at_the_cut():
    output = f"{'a' * 30} ghp_\x1b[1m{NOISE} {'b' * 100}"
    assert redacted_excerpt(output, 100).startswith(f"{'a' * 30} {MARK} b")


def test_a_secret_never_reaches_the_data_folder(store):
    memory = store.add(
        "Staging is postgres://u:zebraquartz@host", rationale=f"ghp_{NOISE}", topics=[TOKENS[1]]
    )
    assert memory.text == f"Staging is postgres://u:{MARK}@host"
    stored = b"".join(path.read_bytes() for path in store.home.data.glob("*.db"))
    assert b"zebraquartz" not in stored
    assert NOISE.encode() not in stored
