import pytest

from nextread.config.keys import fixed_keys, variable
from nextread.config.load import load_settings
from nextread.config.settings import Settings
from nextread.durations import HOUR_MS
from nextread.errors import UserError

SECRET = "s3cret-0123456789abcdef"


@pytest.fixture
def load(tmp_path, monkeypatch):
    def load(content="", flags=None, **variables):
        path = tmp_path / "nextread.toml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        for name, value in variables.items():
            monkeypatch.setenv(f"NEXTREAD_{name}", value)
        return load_settings(path, flags or {})

    return load


def test_variables_override_the_file_and_flags_override_both(load):
    settings = load(
        'top = 1\nformat = "g1"\n[kafka]\nbroker = "file:1"\nprefix = "file-"',
        {"top": 3, "format": None, "models": [], "http.port": 0},
        TOP="2",
        KAFKA_BROKER="variable:1",
        KAFKA_PREFIX="",
    )

    assert (settings.top, settings.format, settings.models, settings.http.port) == (3, "g1", ("blend",), 0)
    assert (settings.kafka.broker, settings.kafka.prefix) == ("variable:1", "file-")


def test_a_variable_names_the_file_unless_a_flag_does(tmp_path, monkeypatch):
    for top in (1, 2):
        (tmp_path / f"{top}.toml").write_text(f"top = {top}")
    monkeypatch.setenv("NEXTREAD_CONFIG", str(tmp_path / "1.toml"))

    assert [load_settings(path, {}).top for path in (None, tmp_path / "2.toml")] == [1, 2]


def test_a_site_overrides_the_shared_settings_key_by_key(load):
    settings = load('[site]\nmax_age = "2h"\nper_category = 3\n[sites.daily]\nper_category = 1', SITE_MIN_READERS="7")

    daily, other = settings.of_site("daily"), settings.of_site("other")
    assert (daily.max_age, daily.per_category, daily.min_readers) == (2 * HOUR_MS, 1, 7)
    assert (other.max_age, other.per_category, other.min_readers) == (2 * HOUR_MS, 3, 7)


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("MODELS", "intra-inter:window=3h,alpha=0.5, most-read", ("intra-inter:window=3h,alpha=0.5", "most-read")),
        ("SITE_EXCLUDE_URLS", '["/a{1,2}/", "/b/"]', ("/a{1,2}/", "/b/")),
        ("HTTP_TOKEN", "1234567890123456", "1234567890123456"),
        ("KAFKA_RECOMMENDATIONS", "False", False),
        ("KAFKA_TLS", "1", True),
        ("KAFKA_SESSION_TIMEOUT", "1h", HOUR_MS),
        ("SITE_PER_CATEGORY", "4", 4),
    ],
)
def test_a_variable_is_read_by_the_type_of_its_setting(load, name, text, expected):
    value = load(**{name: text})
    for part in next(key for key, _ in fixed_keys(Settings) if variable(key) == f"NEXTREAD_{name}"):
        value = getattr(value, part)
    assert value == expected


def test_no_two_settings_share_a_variable():
    names = [variable(key) for key, _ in fixed_keys(Settings)]
    assert len(set(names)) == len(names)


def test_variables_that_are_no_settings_do_not_stop_a_start(load, capsys):
    kubernetes = {"SERVICE_HOST": "x", "PORT": "tcp://x:1", "HTTP_PORT": "tcp://x:1", "PORT_6066_TCP_PROTO": "tcp"}

    assert load(IMAGE="nextread:1", **kubernetes) == Settings()
    assert capsys.readouterr().err == "Warning: the variable NEXTREAD_IMAGE is no setting, and is ignored.\n"


def test_a_file_from_windows_is_read(load):
    assert load(b"\xef\xbb\xbftop = 5\r\n[http]\r\nport = 1\r\n").top == 5


@pytest.mark.parametrize(
    ("content", "variables", "message"),
    [
        ("tpo = 5", {}, r"nextread.toml: `tpo`: no such setting; did you mean `top`\?"),
        ("[kafak]\nbroker = 'a:1'", {}, "did you mean `kafka`"),
        ("[sites.daily]\nmaxage = '1h'", {}, "`sites.daily.maxage`: no such setting; did you mean `max_age`"),
        ("[site]\nmaxage = '1h'\n[sites.daily]", {}, "`site.maxage`"),
        ("broker = 'a:1'", {}, r"`broker` belongs under \[kafka\]"),
        ("[kafka]\ntop = 5", {}, "`top` belongs at the top of the file"),
        ("[http]\nzzz = 5", {}, "the keys here are host, port"),
        ("top = '5'", {}, "`top`: expected a whole number, got text"),
        ("models = 'blend'", {}, "`models`: expected a list"),
        ("models = ['blend', 2]", {}, "got a whole number as item 2"),
        ("kafka = 'a:1'", {"KAFKA_TLS": "true"}, "`kafka`: expected a table"),
        ("[placements.box]\nmax_age = 60", {}, "`placements.box.max_age`: 60 is not a duration"),
        ("[site]\nmax_age = 12h", {}, r"not valid TOML: .*line 2.*in quotes"),
        ("top = 5".encode("utf-16"), {}, "save it as UTF-8"),
        ("[kafka.sasl]\nmechanism = 'plain'", {}, "expected one of 'PLAIN', 'SCRAM-SHA-256'"),
        ("[kafka.sasl]\nmechanism = 'PLAIN'\nusername = 'a'", {}, "`kafka.sasl`: PLAIN needs `password`"),
        ("[kafka]\nprefix = 'my prefix'", {}, "cannot be a topic"),
        ("[kafka.topics]\nimpressions = 'views'", {}, "'views' cannot be both impressions and views"),
        ("", {"TOP": "many"}, "NEXTREAD_TOP must be a whole number"),
        ("", {"TOP": "0"}, "NEXTREAD_TOP: `top`: expected a whole number >= 1"),
        ("", {"KAFKA_BROKER": "localhost"}, "NEXTREAD_KAFKA_BROKER.*must be HOST:PORT"),
        ("", {"BROKER": "a:1"}, "did you mean NEXTREAD_KAFKA_BROKER"),
        ("", {"KAFKA_SASL_PASWORD": "x"}, "did you mean NEXTREAD_KAFKA_SASL_PASSWORD"),
    ],
)
def test_a_fault_is_named_with_its_source(load, content, variables, message):
    with pytest.raises(UserError, match=message):
        load(content, **variables)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(UserError, match=r"Cannot read the config .*absent\.toml: No such file"):
        load_settings(tmp_path / "absent.toml", {})


@pytest.mark.parametrize(
    "content",
    [
        f"[kafka.sasl]\npassword = {SECRET}",
        f"[kafka.sasl]\npassword = ['{SECRET}']",
        f"[kafka.sasl]\npasword = '{SECRET}'",
        f"[kafka.sasl]\nmechanism = '{SECRET}'",
        f"[kafka]\nbroker = 'kafka://ann:{SECRET}@host:9092'",
        f"[http]\ntoken = '{SECRET} '",
    ],
)
def test_no_message_quotes_a_secret(load, content):
    with pytest.raises(UserError) as refusal:
        load(content)
    assert SECRET not in str(refusal.value)
