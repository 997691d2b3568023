"""The forms that logs come in, and the limits on them."""

import decimal
import gzip
import io
import json
import sys
import uuid

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from log_files import book, read, rows, zipped

import karmed as ka
from karmed.logs.reading.sources import records
from karmed.logs.reading.sources.archives import unpacked

PARTS = {f"part-{n}.csv": f"arm,reward\na,{n}\n" for n in (10, 9)}


def test_several_files_are_one_log(tmp_path, cli):
    (folder := tmp_path / "logs").mkdir()
    for name, text in {**PARTS, "README.md": "About", "_SUCCESS": ""}.items():
        (folder / name).write_text(text)
    (tmp_path / "logs.zip").write_bytes(zipped(PARTS))
    listed = [folder / "part-9.csv", str(folder / "part-10.csv")]
    for source in (folder, f"{folder}/*.csv", listed, tmp_path / "logs.zip"):
        assert rows(ka.read_log(source)) == [["a", 9], ["a", 10]]
    line = "Read 2 rows from 2 files: arm 'arm', reward 'reward'; order kept.\n"
    assert cli("estimate", *listed)[2] == line
    assert "would overwrite" in cli("estimate", folder, "--csv", listed[0])[2]
    with pytest.raises(ka.InputError, match="given twice"):
        ka.read_log([folder, listed[0]])
    (folder / "z.csv").write_text("arm,revenue\na,1")
    with pytest.raises(ka.InputError, match=r"z\.csv': its columns are .*'revenue'"):
        ka.read_log(folder)


def test_each_file_may_have_its_newest_first(tmp_path):
    for month in (1, 2):
        lines = [f"2027-0{month}-0{1 + n // 2},a,{10 * month + n}" for n in range(4)]
        (tmp_path / f"{month}.csv").write_text("\n".join(["date,arm,reward", *lines[::-1]]))
    assert ka.read_log(tmp_path).to_frame().reward.is_monotonic_increasing


def test_a_parquet_data_set_has_columns_in_its_folders(tmp_path):
    table = pa.table({"arm": ["a/b", "c"], "reward": [1, 2]})
    pq.write_to_dataset(table, tmp_path, partition_cols=["arm"])
    assert rows(ka.read_log(tmp_path)) == [["a/b", 1], ["c", 2]]


@pytest.mark.parametrize("kind", [pl.Categorical, pl.Enum(["b", "a", "unused"])], ids=str)
def test_polars_categories(kind, tmp_path):
    frame = pl.DataFrame({"arm": pl.Series(["a", "b"], dtype=kind), "reward": [1, 2]})
    frame.write_parquet(tmp_path / "log.parquet")
    for source in (frame, tmp_path):
        assert rows(ka.read_log(source)) == [["a", 1], ["b", 2]]


@pytest.mark.parametrize(
    "labels",
    [
        pa.array([decimal.Decimal("9.90")]),
        pa.array([uuid.UUID(int=7).bytes], pa.binary(16)).cast(pa.uuid()),
    ],
    ids=["decimal", "uuid"],
)
def test_parquet_labels(labels, tmp_path):
    rewards = [decimal.Decimal("1.5")]
    pq.write_table(pa.table({"arm": labels, "reward": rewards, "user": labels}), tmp_path / "log")
    assert rows(ka.read_log(tmp_path)) == [[str(labels[0].as_py()), 1.5]]


@pytest.mark.parametrize("as_array", [False, True])
def test_json_keys_may_be_late_or_nested(as_array, monkeypatch):
    monkeypatch.setattr(records, "BLOCK_BYTES", 100)
    items = [{"shown": {"arm": "a", "with": [{"x": 1}, {"x": "},{"}]}}] * 50
    items.append({"shown": {"arm": 0.5}, "click": 1})
    text = json.dumps(items) if as_array else "\n".join(map(json.dumps, items))
    assert rows(read(text, arm="shown.arm", missing=0)) == [["a", 0]] * 50 + [["0.5", 1]]
    with pytest.raises(ka.InputError, match=r"name one of 'shown\.arm'"):
        read(text)


def test_a_json_number_is_never_parsed_as_text():
    text = '{"arm": 0.10, "reward": 1.234}\n{"arm": "a", "reward": "2,5"}'
    assert rows(read(text)) == [["0.10", 1.234], ["a", 2.5]]


def test_a_wide_table(cli, tmp_path):
    table = [["date", "Ad 1", "Ad 2"], ["2027-01-01", 1, 0], ["2027-01-02", None, 2.5]]
    frame = pd.DataFrame(table[1:], columns=table[0])
    expected = [["Ad 1", 1], ["Ad 2", 0], ["Ad 2", 2.5]]
    for content in (frame.to_csv(), book(Ads=table), frame.to_parquet()):
        assert rows(read(content, wide=True)) == expected
    frame.astype({"Ad 2": object}).replace(2.5, "oops").to_csv(tmp_path / "ads.csv")
    assert "row 3, column 'Ad 2', has 'oops'" in cli("estimate", "ads.csv", "--wide")[2]
    message = cli("estimate", "ads.csv")[2]
    assert all(option in message for option in ("--arm", "--reward", "--wide"))


def test_blank_rewards():
    text = "arm,revenue\na,\nb,2\n\nc,NA\n"
    with pytest.raises(ka.InputError, match=r"row 2.*missing=0.*missing='skip'"):
        read(text)
    assert rows(read(text, missing=0)) == [["a", 0], ["b", 2], ["c", 0]]
    log = read(text, missing="skip")
    assert (log.arms, log.notes) == (["b"], ["Left out 2 rows with a blank reward."])
    frame = pd.DataFrame({"arm": [1, 2], "reward": [None, 3]})
    assert rows(ka.read_log(frame, missing=0)) == [[1, 0], [2, 3]]
    with pytest.raises(ka.InputError, match="has 'oops'"):
        read(text + "d,oops", missing=0)


@pytest.mark.parametrize("form", [("--csv", "log"), ("--json",), ()], ids=str)
def test_an_export_is_read_back(form, cli, tmp_path):
    arms = ["a\rb", "\rc", " d ", "d", "=1", "'=1", "'", 'e,"\n1,2,3,4,5,6', "Total", "\x1b[0m"]
    with ka.Experiment.create("e", arms, ka.Uniform(), default_reward=0, store="e.db") as live:
        for arm in arms:
            live.reward(live.decide(among=[arm]).id, 1)
    out = cli("experiment", "export", "e", "--store", "e.db", *form)[1]
    assert (ka.read_log(tmp_path / "log") if "log" in form else read(out)).arms == arms
    assert not {"\x1b", "\r"} & {*"".join(cli("experiment", "status", "e", "--store", "e.db")[1:])}


def test_a_file_that_expands_hugely_is_refused_near_its_start():
    content = gzip.compress(b"a,1\n" * 2**20) * 2000
    opened = unpacked(gzip.open, file := io.BytesIO(content), len(content))
    with pytest.raises(ka.InputError, match="200 times"):
        opened.read(2**27)  # By the size of the whole file, this much would be allowed.
    assert file.tell() < 300_000


@pytest.mark.skipif(sys.platform != "linux", reason="this reads Linux's record of peak memory")
def test_input_past_the_limits_is_refused_in_little_memory(tmp_path, python):
    files = {
        "line": b'{"arm": "a", "reward": 1, "x": [' + b"{}," * 10**7,
        "array": b'[{"arm": "a", "reward": 1, "x": [' + b"0," * 2 * 10**7,
        "deep": b'{"arm": ' * 10**5,
        "bomb": gzip.compress(b"arm,reward\n") + gzip.compress(b"a,1\n" * 2**20) * 2000,
        "cell": gzip.compress(b"x" * 2**20) * 2000,
        "zip": zipped({"log.csv": b"0" * 10**8}),
        "stray": book((), "Log", Log=[["no", "roles"]]),
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    script = f"""if True:
        import karmed as ka
        jobs = [lambda name=name: ka.read_log(name) for name in {list(files)}]
        jobs += [lambda n=n: ka.Agent(ka.Greedy(), range(n)) for n in (10**8, 10**30)]
        for job in jobs:
            try:
                job()
            except ka.InputError as error:
                print(error)
        print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])"""
    *errors, peak = python("-c", script).stdout.splitlines()
    causes = [
        "16 MB",
        "16 MB",
        "too deeply",
        "200 times",
        "is the limit",
        "200 times",
        "usual name",
    ]
    for error, cause in zip(errors, [*causes, "10,000,000", "10,000,000"], strict=True):
        assert cause in error
    assert int(peak) < 700_000
