import pytest

from hydrad.protocol import display


@pytest.mark.parametrize(
    ("count", "text"),
    [(999_499, "999k"), (999_999, "1M"), (1_234_567, "1.23M"), (10**12, "1,000,000M")],
)
def test_a_count_of_tokens_is_short_and_has_no_exponent(count, text):
    assert display.tokens(count) == text
