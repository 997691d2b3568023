"""Our own parsers, on any input, give a result or an InputError."""

import contextlib
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from log_files import read

import karmed as ka
from karmed.checks.durations import seconds_in
from karmed.notation import parse_policies, parse_problem, parse_rate

fuzz = settings(max_examples=500)
refusal = contextlib.suppress(ka.InputError)


words = str.split


def pieces(*texts, most=12):
    parts = st.sampled_from(texts) | st.sampled_from(texts) | st.text(max_size=2)
    return st.lists(parts, max_size=most).map("".join)


NAMES = "arm", "reward", "time", "date", "views", "user_id", "event_id", "propensity", ""
TIMES = pieces(
    *words("2027 01 31 13 7 1798800000 46392 20270105 - / . : T Z + e"),
    " ",
    " GMT",
    " Jan ",
    " EST",
    " PM",
    " Asia/Tokyo",
    "10:00",
)
CELLS = pieces(
    *words('0 1 5 1.234 a total " , $ % e - 2027-01-05 10:00'),
    "\n",
    "\r",
    most=3,
)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | CELLS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(NAMES), inner),
    max_leaves=4,
)


def is_sound(log):
    frame = log.to_frame()
    return len(frame) == len(log) > 0 and frame.notna().all(axis=None)


@fuzz
@given(
    st.lists(st.sampled_from(NAMES), max_size=3, unique=True),
    st.lists(st.lists(CELLS, min_size=5, max_size=5), max_size=3),
    st.sampled_from(",;\t"),
    st.sampled_from([{}, {"wide": True}, {"missing": 0}, {"missing": "skip"}, {"quotes": False}]),
)
def test_tables(names, cells, separator, options):
    lines = [names := ["variant", "clicks", *names], *(row[: len(names)] for row in cells)]
    with refusal:
        assert is_sound(read("\n".join(map(separator.join, lines)), **options))


@fuzz
@given(
    st.binary(max_size=30),
    st.sampled_from(
        [
            b"",
            b"arm,reward\n",
            b"PK\3\4",
            b"PAR1",
            b"\x1f\x8b",
            b"[{",
            b"\xff\xfe",
            b"\x28\xb5\x2f\xfd",
            b"\xd0\xcf\x11\xe0",
        ]
    ),
)
def test_bytes(content, start):
    with refusal:
        assert is_sound(read(start + content))


@fuzz
@given(
    st.lists(
        st.fixed_dictionaries(
            {"arm": JSON, "reward": JSON}, optional=dict.fromkeys(NAMES[2:], JSON)
        ),
        max_size=3,
    )
)
def test_records(items):
    with refusal:
        assert is_sound(read("\n".join(map(json.dumps, items)), missing=0))


@fuzz
@given(st.lists(TIMES, min_size=1, max_size=2))
def test_times(times):
    with refusal:
        assert is_sound(read("timestamp\tarm\treward\n" + "".join(f"{x}\ta\t1\n" for x in times)))


@fuzz
@given(pieces("1", "9" * 400, ".", " ", "d", "m", "ms", "-", "e", "٣"))
def test_durations(text):
    with refusal:
        assert 0 < seconds_in("window", text) <= 1e100


@fuzz
@given(
    st.sampled_from(
        ["EpsilonGreedy(", "UCB(", "Gaussian(", "Switching([", "Polynomial(", "BetaThompson(", ""]
    ),
    pieces(
        *words("( ) [ ] { } , = - * / 0.1 1 1e999 1j c k means prior None True 'a' Unbiased"),
        "9" * 5000,
        "(" * 300,
        "-" * 5000,
        "\0",
        most=6,
    ),
)
def test_notation(start, rest):
    for parse in (parse_policies, parse_problem, parse_rate):
        with refusal:
            assert parse(start + rest + ")" * bool(start)) is not None


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    agent = ka.Agent(ka.Gradient(), ["a", ("b", 1)], 0)
    agent.update("a", 1)
    agent.save(path := tmp_path_factory.mktemp("fuzz") / "agent.json")
    return path, path.read_text()


@fuzz
@given(st.data())
def test_saved_agents(saved, data):
    path, text = saved
    document = part = json.loads(text)
    while True:
        key = data.draw(st.sampled_from(list(part) if type(part) is dict else range(len(part))))
        if not (part[key] and isinstance(part[key], dict | list) and data.draw(st.booleans())):
            break
        part = part[key]
    part[key] = data.draw(JSON | st.just(10**400))
    path.write_text(json.dumps(document))
    with refusal:
        agent = ka.Agent.load(path)
        assert agent.select() in agent.arms


def test_a_deeply_nested_agent(tmp_path):
    (path := tmp_path / "agent.json").write_text("[" * 10**5)
    with pytest.raises(ka.InputError):
        ka.Agent.load(path)
