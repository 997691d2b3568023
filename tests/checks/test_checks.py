from datetime import timedelta

import pytest

import karmed as ka
from karmed.checks import shown
from karmed.checks.durations import seconds_in
from karmed.checks.files import replacing


@pytest.mark.parametrize(
    ("duration", "seconds"),
    [("90 min", 5400), ("1.5H", 5400), ("7d", 604_800), ("5ms", 0.005), (timedelta(hours=1), 3600)],
)
def test_durations(duration, seconds):
    assert seconds_in("window", duration) == seconds


def test_a_file_is_replaced_whole_or_not_at_all(tmp_path):
    def fail():
        with replacing(path) as file:
            file.write(b"half")
            raise KeyboardInterrupt

    (path := tmp_path / "kept").write_text("before")
    with pytest.raises(KeyboardInterrupt):
        fail()
    assert (path.read_text(), list(tmp_path.iterdir())) == ("before", [path])


def test_a_message_hides_a_password_inside_a_list():
    assert "hunter2" not in shown(["a", "mysql://me:hunter2@db"])


def test_every_public_name_can_be_imported():
    assert all(getattr(ka, name).__name__ == name for name in ka.__all__)
    assert {"Agent", "UCB", "Gaussian", "InputError"} <= set(dir(ka))
