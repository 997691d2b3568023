"""Files that could be read two ways. Each is read rightly, or refused with the way out."""

import csv
import datetime
import io

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from log_files import book, read, rows

import karmed as ka
from karmed.logs.reading.sources import delimited

HEADER = ["arm", "reward"]


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 64)


@pytest.mark.parametrize("separator", ",\t")
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("second", ["ok", '"wow', '12"'])
def test_a_stray_quote_never_swallows_rows(small_blocks, separator, ending, second):
    for first in range(0, 30, 2):
        notes = ["ok"] * 40
        notes[first], notes[first + 1 + first % 7] = '"best deal', second
        lines = ["arm,reward,note", *(f"a,{n},{note}" for n, note in enumerate(notes))]
        text = ending.join(lines).replace(",", separator)
        with pytest.raises(ka.InputError, match=f"row {first + 2} opens a quote.*quotes=False"):
            read(text)
        assert read(text, quotes=False).to_frame().reward.tolist() == list(range(40))


def test_a_stray_quote_deep_in_a_large_file():
    with pytest.raises(ka.InputError, match="row 400002 opens a quote"):
        read("note,arm,reward\n" + '"x",a,1\n' * 400_000 + '"y,a,1\n' + "z,a,1\n" * 400_000)


@given(st.lists(st.text('ab ,"\n\r', max_size=90), min_size=1, max_size=20), st.integers(0, 2))
def test_cells_with_line_breaks_are_read_wherever_blocks_end(notes, place):
    def placed(row, note):
        return [*row[:place], note, *row[place:]]

    writer = csv.writer(file := io.StringIO())
    writer.writerow(placed(HEADER, "note"))
    writer.writerows(placed(["a", n], note) for n, note in enumerate(["", *notes]))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "BLOCK_BYTES", 64)
        log = read(file.getvalue(), quotes=True)
    assert rows(log) == [["a", n] for n in range(len(notes) + 1)]


@pytest.mark.parametrize("name", ["impressions", "Views", "visitors", "visits", "users", "sent"])
def test_a_usual_name_for_trials_just_works(name):
    log = read(f"variant,{name},clicks\na,1000,23\nb,100,5\na,1000,17\n", reward="clicks")
    assert ka.estimate(log).value.tolist() == pytest.approx([0.05, 0.02])
    assert f"3 rows of totals: arm 'variant', reward 'clicks', trials '{name}'" in repr(log)


@pytest.mark.parametrize(
    "text",
    [
        "arm,emails_sent,clicks\na,100,7\na,200,9",
        "arm,n,reward\na,100,7\na,200,9",
        "arm,audience,conversions\na,100,7\nb,200,9",
        "date,arm,audience,clicks\n2027-01-01,a,100,7\n2027-01-02,a,200,9",
        "arm,sessions,revenue\na,3,7.5\na,2,9",
        "arm,visits,converted\na,3,1\na,2,0",
    ],
)
def test_what_may_be_totals_is_single_rewards_only_if_the_user_says_so(text):
    for options in ({}, {"reward": text.split("\n")[0].split(",")[-1]}):
        with pytest.raises(ka.InputError, match="trials=''"):
            read(text, **options)
    assert ka.estimate(read(text, trials=""))["count"].sum() == 2


@pytest.mark.parametrize("label", ["TOTAL:", "Grand total", "*Totals*", "Total (2)", "All"])
@pytest.mark.parametrize("place", [0, 2])
def test_a_row_of_totals_is_no_arm(label, place):
    for header, lines, total in [
        ("arm,reward", ["a,1", "b,2"], "3"),
        ("arm,views,clicks", ["a,10,2", "b,20,3"], "30,5"),
    ]:
        lines.insert(place, f"{label},{total}")
        with pytest.raises(ka.InputError, match="looks like a total"):
            read("\n".join([header, *lines]))


def test_an_arm_may_be_named_like_a_total():
    assert len(read("arm,views,clicks\nTotal eclipse,10,2\nAll,20,3\nb,25,3").arms) == 3
    assert len(read("arm,reward\nall,1\nsome,1\nall,1\nsome,1\ntotal,0\ntotal,1").arms) == 3


def test_a_file_with_the_newest_first_is_read_backward():
    lines = [f"2027-01-0{1 + n // 4},a,{n}" for n in range(12)]
    log = read("\n".join(["date,arm,reward", *lines[::-1]]))
    assert log.to_frame().reward.tolist() == list(range(12))
    assert "reordered by time" in repr(log)


@pytest.mark.parametrize(
    ("times", "message", "option"),
    [
        (["900", "400"], "when a row happened or how long it took", {"time": ""}),
        (["23:00:00", "01:00:00"], "times of day with no date", {"time": ""}),
        (["27-01-31", "27-02-01"], "the day or the year comes first", {"year_first": True}),
        (["10.02.27", "11.02.27"], "day_first=True.*year_first=True", {"day_first": True}),
        (["2027-01-05 10:00 IST", "2027-01-05 11:00 IST"], "zone that is unambig", {"time": ""}),
        (["Dec 31", "Jan 1"], "row 2, column 'time'", {"time": ""}),
        (["5 Jan 2027", "now"], "row 3, column 'time'", {"time": ""}),
        (["1798800000", "0"], "row 3, column 'time'", {"time": ""}),
    ],
)
def test_times_that_cannot_give_an_order_are_refused(times, message, option):
    text = f"arm,reward,time\na,0,{times[0]}\na,1,{times[1]}"
    with pytest.raises(ka.InputError, match=message):
        read(text)
    assert rows(read(text, **option)) == [["a", 0], ["a", 1]]


@pytest.mark.parametrize(
    "text",
    [
        "day,time,arm,reward\n2027-01-06,1:00 AM,a,1\n2027-01-05,11:00 PM,a,0",
        "date,time,arm,reward\n46393,01:00,a,1\n46392,23:00,a,0",
        "time,arm,reward\n2027-01-06 01:00 UTC,a,1\n2027-01-06 04:30 UTC+5:30,a,0",
    ],
)
def test_times_in_parts(text):
    assert read(text).to_frame().time.dt.strftime("%d %H").tolist() == ["05 23", "06 01"]


@pytest.mark.parametrize("day", ["46392", "20270105", "5-Jan-27"])
def test_dates_as_spreadsheets_keep_them(day):
    time = read(f"date,arm,reward\n{day},a,1").to_frame().time[0]
    assert time == pd.Timestamp("2027-01-05", tz="UTC")


@pytest.mark.parametrize("separator", ";\t")
def test_thousands_or_thousandths(separator):
    text = "arm;reward\na;1.234\nb;980\na;12.500".replace(";", separator)
    with pytest.raises(ka.InputError, match=r"decimal='\.' or decimal=','"):
        read(text)
    assert read(text, decimal=",").to_frame().reward.tolist() == [1234, 980, 12500]


def test_two_currencies_are_not_added_up():
    with pytest.raises(ka.InputError, match=r"row 3.*must be in \$"):
        read("arm,revenue\na,$1.50\na,€2")


def test_a_summary_above_the_log_is_not_taken_for_it():
    with pytest.raises(ka.InputError, match="rows 1 and 4 each start a table"):
        read("arm,reward,\na,0.5,\n\ntime,arm,reward\n1,a,1\n2,a,0")


@pytest.mark.parametrize("stray", [None, "About", "Log"])
def test_only_the_visible_sheet_with_a_log_is_read(stray):
    sheets = {"Old": [HEADER, ["x", 1]], "About": [["Mean", 3]]}
    content = book(["Old"], stray, **sheets, Log=[HEADER, ["a", 1.234], ["a", "2,5"], [7, True]])
    assert rows(log := read(content)) == [["a", 1.234], ["a", 2.5], ["7", 1]]
    assert "3 rows from sheet 'Log'" in repr(log)
    if not stray:
        assert rows(read(content, sheet="Old")) == [["x", 1]]


def test_data_over_several_sheets():
    content = book(Jan=[HEADER, ["a", 1]], Feb=[["note", *HEADER], ["x", "b", 2]], About=[["x"]])
    with pytest.raises(ka.InputError, match=r"\['Jan', 'Feb'\] each hold a log.*sheet="):
        read(content)
    for sheet in ("*", ["Jan", "Feb"]):
        assert rows(read(content, sheet=sheet)) == [["a", 1], ["b", 2]]
    with pytest.raises(ka.InputError, match="did you mean 'Feb'"):
        read(content, sheet="feb.")


@pytest.mark.parametrize("stray", [None, "Log"])
@pytest.mark.parametrize("row", [["#N/A", 1], ["a", "#DIV/0!"]])
def test_an_error_cell_is_an_error(row, stray):
    with pytest.raises(ka.InputError, match=r"sheet 'Log', row 3, column '\w+', has the error #"):
        read(book((), stray, Log=[HEADER, ["a", 1], row]), missing=0)


def test_a_workbooks_dates_and_times_of_day():
    cells = [(datetime.date(2027, 1, day), datetime.time(hour)) for day, hour in [(6, 1), (5, 23)]]
    log = read(book(Log=[["Date", "Time", *HEADER], *([*x, "a", 1] for x in cells)]))
    assert log.to_frame().time.dt.strftime("%d %H").tolist() == ["05 23", "06 01"]


def test_a_repeated_event_counts_once():
    log = read("event_id,arm,reward\ne1,a,1\ne2,a,0\ne1,a,1\n,b,1\n,b,1")
    assert rows(log) == [["a", 1], ["a", 0], ["b", 1], ["b", 1]]
    assert log.notes == ["Left out 1 row for repeating an event."]
    with pytest.raises(ka.InputError, match=r"with another reward.*event=''"):
        read("event_id,arm,reward\ne1,a,1\ne1,a,0")
