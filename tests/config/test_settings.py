import pytest

from hydrad.agents.configuration import read_settings
from hydrad.config.settings import Settings
from hydrad.config.units import parse_bytes, parse_dollars, parse_seconds, parse_tokens
from hydrad.errors import ConfigError
from tests.rig.home import put


@pytest.mark.parametrize(
    ("parse", "spellings", "amount"),
    [
        (
            parse_tokens,
            ["200k", "200 K", "200_000", "200,000", "2e5", "0.2M", 200_000, 2e5],
            200_000,
        ),
        (parse_bytes, ["10MB", "10 mb", "10M", "10000kB"], 10_000_000),
        (parse_bytes, ["1MiB", "1024 KiB"], 1 << 20),
        (parse_dollars, ["0.001", "$.001", "1e-3", "1E-03 usd"], 0.001),
        (parse_dollars, [0.00001], 1e-5),
        (parse_seconds, ["90", "90s", "1.5m", "1m30s", "1 min 30 sec", 90], 90),
    ],
)
def test_quantities_as_people_type_them(parse, spellings, amount):
    assert [parse(text) for text in spellings] == [amount] * len(spellings)


@pytest.mark.parametrize(
    "text", ["", "-1", "1,5", "1.5", "200.000", "nan", "1e99", "1e-3", "5 apples", True, [1]]
)
def test_what_is_no_count_or_is_ambiguous_is_refused(text):
    with pytest.raises(ValueError, match="is not a number of tokens"):
        parse_tokens(text)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_settings_as_people_save_them(home, encoding):
    text = "Risk-Model: First_Passage\r\nlog_level: Warning\r\ndefault_window: 1M\r\nroots:\r\n"
    put(home.settings, text.encode(encoding))
    settings = read_settings()
    assert settings == Settings("first-passage", default_window=1_000_000, log_level="warning")


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("idle_timout: 1h", "did you mean `idle_timeout`"),
        ("risk_model: psychic", "`risk_model`.*use one of first-passage, forecast, combined"),
        ("idle_timeout: 0", "`idle_timeout`: must be more than 0"),
        ("idle_timeout: 1:30", "`idle_timeout`: '1:30' is not a duration"),
        ("idle_timeout: 1h\nidle_timeout: 2h", "line 2.*given twice"),
        ("default_window: 200", "give it a unit, as in 200k"),
        ("event_log_files: 1", "`event_log_files`: Expected `int` >= 2"),
        ("roots: [/a]", "name the agent"),
        ("roots: {codex: relative}", "starts with / or ~/"),
        ("idle_timeout: !!timestamp x", "does not fit its `!!` tag"),
        ("idle_timeout: !!bool maybe", "does not fit its `!!` tag"),
        ("idle_timeout:1h", "a space after the colon"),
        ("#" * (2 << 20), "larger than 1 MiB"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_setting_names_file_field_and_fix(home, text, complaint):
    put(home.settings, text)
    with pytest.raises(ConfigError, match=f"{home.settings}.*{complaint}"):
        read_settings()
