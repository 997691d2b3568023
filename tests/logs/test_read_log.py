import bz2
import gzip
import io
import json
import lzma

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from log_files import read, zipped

import karmed as ka
from karmed.logs import spool as logs

CLEAN = """time,arm,reward,propensity
2027-01-13 09:00:00,007,1234.5,0.5
2027-01-02 10:00:00,NA,-2,0.25
2027-01-20 11:00:00,0.10,0,0.125
2027-01-20 11:00:00,é,1,1
"""
NOTE = '"a, b\n""c"", d, e, f, g, h\n"'
EXPECTED = pd.DataFrame(
    {
        "time": pd.to_datetime(
            ["2027-01-02 10:00", "2027-01-13 09:00", *["2027-01-20 11:00"] * 2], utc=True
        ),
        "arm": ["NA", "007", "0.10", "é"],
        "reward": [-2, 1234.5, 0, 1],
        "propensity": [0.25, 0.5, 0.125, 1],
    }
)


def dated(spelling):
    frame = pd.read_csv(io.StringIO(CLEAN), dtype=str, keep_default_na=False)
    return frame.assign(time=pd.to_datetime(frame.time, utc=True).map(spelling)).to_csv(index=False)


def workbook():
    frame = EXPECTED.assign(time=EXPECTED.time.dt.tz_localize(None))
    with pd.ExcelWriter(file := io.BytesIO()) as writer:
        pd.DataFrame({"About": ["nothing"]}).to_excel(writer, sheet_name="notes")
        frame.to_excel(writer, sheet_name="log", startrow=2, index=False)
    return file.getvalue()


FORMS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";")
    .replace("1234.5", "1.234,5")
    .replace(";0.5", ";0,5")
    .replace("0.25", "0,25")
    .replace("0.125", "0,125"),
    "tabs": CLEAN.replace(",", "\t"),
    "thousands": CLEAN.replace("1234.5", '"1,234.5"').replace("-2,", "−2,"),
    "mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "title": "Clicks by arm, January\n\n" + CLEAN,
    "empty rows": CLEAN.replace("0.5\n", "0.5\n\n,,,\n  \n") + "\n",
    "spaces": CLEAN.replace(",", " , "),
    "line ends": CLEAN.replace("\n", "\r\n", 2).replace("0.25\n", "0.25\r").rstrip(),
    "names": CLEAN.replace("time,arm,reward,propensity", "Timestamp,VARIANT, Click ,Probability"),
    "trailing": CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1),
    "words": CLEAN.replace(",0,", ",FALSE,").replace("é,1,", "é,true,"),
    "day first": dated(lambda t: f"{t:%d.%m.%Y %H:%M}"),
    "month first": dated(lambda t: f"{t.month}/{t.day}/{t:%y %I:%M %p}"),
    "offsets from GMT": dated(lambda t: f"{t + pd.Timedelta('2h'):%Y-%m-%d %H:%M:%S} GMT+2"),
    "JavaScript": dated(lambda t: f"{t - pd.Timedelta('5h'):%a %b %d %Y %T} GMT-0500 (Eastern)"),
    "zone letters": dated(lambda t: f"{t.tz_convert('America/New_York'):%a %b %d %T %Z %Y}"),
    "zone names": dated(lambda t: f"{t.tz_convert('Asia/Tokyo'):%F %T} Asia/Tokyo"),
    "serial dates": dated(lambda t: t.timestamp() / 86400 + 25569),
    "mixed epochs": dated(lambda t: str(int(t.timestamp()) * 1000 ** (t.day % 3))),
    "date and time": "date," + dated(lambda t: f"{t:%F}|{t:%H:%M}").replace("|", ","),
    "money": CLEAN.replace("1234.5", '"$1,234.50"').replace("-2,", "-$2,"),
    "percentages": CLEAN.replace("0.25", "25%").replace("0.125", "12.5 %"),
    "more names": CLEAN.replace("arm,reward", "group,purchase"),
    "quoted": pd.read_csv(io.StringIO(CLEAN), dtype=str, na_filter=False).to_csv(quoting=1),
    "notes": CLEAN.replace("\n", f",{NOTE}\n").replace(NOTE, "note", 1),
    "a long cell": CLEAN.replace("\n", ",x\n").replace("0.5,x", "0.5," + "n" * 5_000_000),
    "bz2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode("utf-16")),
    "zstd": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    "zip": zipped({"__MACOSX/._log.csv": "junk", "log.csv": CLEAN}),
    "gzipped parquet": gzip.compress(EXPECTED.to_parquet()),
    "json array": json.dumps(EXPECTED.to_dict("records"), default=str, indent=1),
    "month name": dated(lambda t: f"{t:%d %b %Y %H:%M}"),
    "offsets": dated(lambda t: t.tz_convert("Asia/Kolkata").isoformat()),
    "epoch": dated(lambda t: int(t.timestamp() * 1000)),
    "gzip": gzip.compress(CLEAN.encode()),
    "json lines": "\n\n".join(json.dumps(row, default=str) for row in EXPECTED.to_dict("records")),
    "parquet": EXPECTED.to_parquet(),
    "xlsx": workbook(),
}


@pytest.mark.parametrize("form", FORMS)
def test_files_as_people_save_them(form):
    assert read(FORMS[form]).to_frame().to_dict("list") == EXPECTED.to_dict("list")


@pytest.mark.parametrize(
    "frame", [EXPECTED.set_index("time"), pl.from_pandas(EXPECTED)], ids=["pandas", "polars"]
)
def test_frames(frame):
    assert ka.read_log(frame).to_frame().to_dict("list") == EXPECTED.to_dict("list")


@pytest.mark.parametrize(
    "arms", [[7, 8], [0.5, 1.0], [("a", 1), 2], pd.Categorical([" x", "y"])], ids=str
)
def test_frames_keep_their_labels(arms):
    log = ka.read_log(pd.DataFrame({"arm": arms, "converted": [True, False]}))
    assert repr(log.arms) == repr(list(arms))


def test_standard_input(python):
    out = python("-m", "karmed", "estimate", "-", "--json", input="arm,reward\na,1\na,2\n").stdout
    assert json.loads(out)[0]["value"] == 1.5


def test_totals():
    table = ka.estimate(
        read("arm;impressions;clicks\na;2.000;40\nb;0;0\na;500;35\n", trials="impressions")
    )
    assert (table["count"].tolist(), table.value[0]) == ([2500, 0], pytest.approx(0.03))
    rows = ka.estimate(pd.DataFrame({"arm": "a", "click": np.arange(2500) < 75}))
    assert table.iloc[0, 1:].tolist() == pytest.approx(rows.iloc[0, 1:].tolist())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "it is empty"),
        ("arm,reward\n\n", "no rows of data"),
        ("arm,action,reward\na,b,1", "'arm' and 'action' could each be the arm; name one"),
        ("date,time,arm,reward\n2027-01-02,900,a,1", "'date' and 'time' could each be the time"),
        ("name,score\na,1", "name one of 'name', 'score' with arm="),
        ("title\narm,reward\na,1\n \n\nb,oops", "row 6, column 'reward', has 'oops'"),
        ("arm,reward\na,1\nb,", "row 3, column 'reward', is empty"),
        ("arm,reward\na,nan", "row 2, column 'reward', has 'nan'"),
        ("arm,reward\na,1\n,1", "row 3, column 'arm', is empty"),
        ("arm,reward\na,1\nb,0,5", "row 3 has 3 cells"),
        (
            "arm,reward,propensity\na,1,0",
            r"row 2, column 'propensity', has '0'; it must be .*\(0, 1\]",
        ),
        ("arm,reward,time\na,1,01/02/2027", "row 2, column 'time'.*day_first="),
        ("arm,reward,time\na,1,13/02/2027\na,1,02/13/2027", "day and month in one order"),
        ("arm,reward,time\na,1,2027-01-02\na,1,soon", "row 3, column 'time', has 'soon'"),
        ("arm\treward\na\t1,234", "row 2, column 'reward'.*decimal="),
        ("arm;reward\na;0,5\na;0.5", "row 3, column 'reward', has '0.5'"),
        ("arm,clicks,impressions\na,1,50", "trials='impressions'"),
        ("arm,reward\na,1\nTotal,1", "looks like a total"),
        ("SQLite format 3\0", "karmed experiment export"),
        ('{"arm": "a", "reward": 1}\n{"arm": ', "row 2 is not a JSON object"),
        ("arm,reward\né,1".encode("cp1252"), "encoding="),
        (FORMS["gzip"][:-20], "cannot read"),
    ],
)
def test_what_cannot_be_read_is_named(content, message):
    with pytest.raises(ka.InputError, match=message):
        read(content)


def test_options_settle_what_the_file_cannot():
    log = read(
        "arm\treward\ttime\né\t1,234\t01/02/2027".encode("cp1252"),
        decimal=",",
        day_first=True,
        encoding="cp1252",
    )
    assert log.to_frame().loc[0, ["arm", "reward", "time"]].tolist() == [
        "é",
        1.234,
        pd.Timestamp("2027-02-01", tz="UTC"),
    ]


def test_a_late_date_settles_the_order_of_earlier_batches():
    log = read("arm,reward,time\n" + "a,1,01/02/2027\n" * 200_000 + "b,1,25/01/2027\n").to_frame()
    assert (log.arm[0], log.time.iloc[-1].month) == ("b", 2)


def test_a_long_log_is_sorted_on_disk(monkeypatch):
    monkeypatch.setattr(logs, "IN_MEMORY", 1000)
    monkeypatch.setattr(logs, "SORTED_AT_ONCE", 5000)
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"arm": 1, "reward": np.arange(30_000.0), "time": rng.integers(500, size=30_000)}
    )
    assert (
        ka.read_log(frame, time="time").to_frame().reward.tolist()
        == frame.sort_values("time", kind="stable").reward.tolist()
    )


def test_labels_that_look_alike_stay_apart_with_a_note():
    log = read("arm,reward\nBuy now,1\nBuy\xa0now,1\nBUY NOW,0")
    assert log.arms == ["Buy now", "BUY NOW"]
    assert "count as two arms" in log.notes[0]


def test_many_arms_in_many_batches(tmp_path):
    rng = np.random.default_rng(0)
    arms = rng.integers(60_000, size=150_000).astype(str)
    frame = pd.DataFrame({"arm": arms, "reward": rng.normal(size=len(arms)).round(3)})
    frame.to_json(path := tmp_path / "log.jsonl", orient="records", lines=True)
    table = ka.estimate(path).set_index("arm").sort_index()
    expected = frame.groupby("arm").reward.agg(["count", "mean"])
    assert table["count"].to_dict() == expected["count"].to_dict()
    assert np.allclose(table.value, expected["mean"])
    assert (table.low < table.value).all()
