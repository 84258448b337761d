import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from drivers.urls import redact_credentials


@given(st.text(st.characters(exclude_characters="\n"), min_size=1))
def test_any_password_is_hidden(password):
    assume("://" not in f":{password}")
    text = f"Cannot open rtsp://admin:{password}@camera.example:554/1."
    assert redact_credentials(text) == "Cannot open rtsp://***@camera.example:554/1."


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("rtsp://cam/live?user=a&Password=b&n=1", "rtsp://cam/live?user=a&Password=***&n=1"),
        ("rtsp://a:b@one/1 and rtsps://c:d@two/2", "rtsp://***@one/1 and rtsps://***@two/2"),
        ("rtsp://camera.example/1", "rtsp://camera.example/1"),
        ("/data/T01@night.mp4", "/data/T01@night.mp4"),
    ],
)
def test_only_secrets_are_hidden(text, expected):
    assert redact_credentials(text) == expected
