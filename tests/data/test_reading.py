import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest
from hypothesis import given
from hypothesis import strategies as st

import latentzoo as lz
from latentzoo.data.columns import read_columns
from latentzoo.data.extremes import standing_apart
from latentzoo.data.frames import as_frame

CLEAN = pd.DataFrame({"größe": [1.5, np.nan, 1234.25], "q": [1.0, 2, np.nan], "group": ["b", "a", "b"]})
ROLES = [("größe", "measured"), ("q", "measured"), ("group", "predictor")]
TEXT = "größe,q,group\n1.5,1,b\n,2,a\n1234.25,,b\n"


def read(data, roles=ROLES, **options):
    return read_columns(as_frame(data), roles, **options)


def one(values, role="measured", **options):
    return read({"x": values}, [("x", role)], **options).frame["x"]


def assert_clean(data, **options):
    pd.testing.assert_frame_equal(read(data, **options).frame, read(CLEAN).frame)


@pytest.mark.parametrize(
    "text",
    [
        TEXT,
        "\ufeff" + TEXT,
        TEXT.replace("\n", "\r\n"),
        TEXT.replace(",", "\t"),
        TEXT.replace(",", ";"),
        TEXT.replace(",", ";").replace(".", ","),
        TEXT.replace(",", ";").replace(".", ",").replace("1234", "1.234"),
        TEXT.replace("1234.25", '"1,234.25"'),
        "Survey of 2024\n\n" + TEXT,
        "Survey of 2024,,\n,,\n" + TEXT,
        "Survey, wave 2\n" + TEXT,
        TEXT.replace("\n,2", "\n\n,2") + "\n\n",
        TEXT.replace("größe,q,group", " GRÖSSE , Q,Group "),
        TEXT.replace("ö", "o\u0308"),
        TEXT.replace(",", " , "),
        TEXT.replace("\n,2", "\nNA,2").replace(",,b", ",.,b"),
        TEXT.replace("1,b", "1, b "),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(text, tmp_path):
    (tmp_path / "data.csv").write_bytes(text.encode())
    assert_clean(tmp_path / "data.csv")


def test_other_formats_read_like_a_clean_file(tmp_path):
    CLEAN.to_parquet(tmp_path / "data.parquet")
    with pd.ExcelWriter(tmp_path / "data.xlsx") as book:
        CLEAN.to_excel(book, index=False, startrow=2)
        book.sheets["Sheet1"]["A1"] = "A title"
    coded = CLEAN.assign(q=[1, 2, 9], group=[2, 1, 2])
    labels = {"group": {1: "a", 2: "b"}, "q": {1: "never", 2: "often", 9: "refused"}}
    pyreadstat.write_sav(coded, tmp_path / "data.sav", variable_value_labels=labels, missing_ranges={"q": [9]})
    coded.to_stata(tmp_path / "data.dta", value_labels=labels, write_index=False, version=118)
    for kind in ("parquet", "xlsx"):
        assert_clean(tmp_path / f"data.{kind}")
    for kind, missing in {"sav": None, "dta": {"q": ["Refused"]}}.items():
        found = read(tmp_path / f"data.{kind}", missing=missing).frame
        labelled = CLEAN.assign(q=["never", "often", np.nan])
        pd.testing.assert_frame_equal(found.astype({"group": str, "q": str}), labelled, check_dtype=False)


def test_a_workbook_with_several_sheets_needs_a_choice(tmp_path):
    with pd.ExcelWriter(tmp_path / "data.xlsx") as book:
        CLEAN[:1].to_excel(book, sheet_name="pilot", index=False)
        CLEAN.to_excel(book, sheet_name="main", index=False)
    assert_clean(lz.read_table(tmp_path / "data.xlsx", sheet="main"))
    with pytest.raises(lz.InputError, match="'pilot', 'main'"):
        lz.read_table(tmp_path / "data.xlsx")


@pytest.mark.parametrize(
    "frame",
    [
        CLEAN.convert_dtypes(),
        CLEAN.convert_dtypes(dtype_backend="pyarrow"),
        CLEAN.astype({"group": "category", "q": "category"}),
        CLEAN.astype(object),
        CLEAN.astype(str),
        CLEAN.set_axis([5, 5, 1]),
        pl.from_pandas(CLEAN),
    ],
)
def test_any_kind_of_frame_reads_like_a_plain_one(frame):
    assert_clean(frame)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"a,b\n", "is empty"),
        (TEXT.encode("cp1252"), "not UTF-8"),
        (TEXT.replace("1,b", "1,b,c").encode(), "Line 2 .* has 4 cells"),
        (TEXT.replace("q,", "group,").encode(), "no column 'q'"),
        (TEXT.replace("1234.25", '"1,234"').replace("1.5", "7").encode(), "'1,234', where the mark may separate"),
        (TEXT.replace("1.5", "high").encode(), "mixes numbers with the text 'high'"),
        ((TEXT + "1235.75,3,Total\n").encode(), "'Total', looks like a summary"),
        (TEXT.replace("1.5", "inf").encode(), "infinite"),
    ],
)
def test_an_unreadable_file_names_the_cause(content, message, tmp_path):
    (tmp_path / "data.csv").write_bytes(content)
    with pytest.raises(lz.InputError, match=message):
        read(tmp_path / "data.csv")


def test_labels_merge_across_case_and_truth_values_are_numbers():
    assert one(["Yes", " no", "YES"]).cat.codes.tolist() == [1, 0, 1]
    assert (
        one(["TRUE", "false"]).tolist()
        == one([True, False]).tolist()
        == one(pd.array([True, False])).tolist()
        == [1, 0]
    )
    assert one([3, 1, 2], levels={"x": [3, 2, 1]}).cat.codes.tolist() == [0, 2, 1]
    assert one(["NA", "EU"], "predictor", missing={"x": []}).tolist() == ["NA", "EU"]


def test_dropped_rows_are_counted_and_keep_their_place():
    table = read(CLEAN.assign(group=["b", None, "a"], who=["007", "8", "9"]).set_axis([9, 9, 2]), id="who")
    assert table.notes == ("Dropped 1 of 3 rows for a missing value: 'group' in 1.",)
    aligned = table.align(pd.DataFrame({"score": [1.0, 2]}))
    pd.testing.assert_frame_equal(aligned, pd.DataFrame({"who": ["007", "8", "9"], "score": [1, np.nan, 2]}, [9, 9, 2]))


def test_new_rows_take_the_fits_levels():
    like = read(CLEAN).frame
    assert read({"group": ["B"], "q": [1]}, like=like).frame["group"].cat.codes.tolist() == [1]
    with pytest.raises(lz.InputError, match="holds 'c', but its levels are 'a', 'b'"):
        read({"group": ["c"], "q": [1]}, like=like)


@pytest.mark.parametrize(
    ("rest", "extra", "codes"),
    [
        (range(1, 6), [99], [99]),
        (range(1, 6), [8, 9], [8, 9]),
        (range(11), [98, 99], [98, 99]),
        (range(1, 6), [-1], [-1]),
        (np.linspace(-5, 30, 20), [-999], [-999]),
        (np.linspace(0, 1e5, 20), [-99], [-99]),
        (range(18, 70), [99], []),
        (np.linspace(20, 99, 20), [99.9] * 5, []),
        (range(1, 10), [], []),
        ([-2, -1, 1, 2], [], []),
        ([-1, 1], [], []),
    ],
)
def test_only_plain_codes_are_taken_for_codes(rest, extra, codes):
    assert standing_apart(np.array([*rest] * 8 + extra, dtype=float)) == codes


def test_a_code_stops_the_reading_until_it_is_declared():
    values = [1, 2, 3, 4, 5] * 4 + [99]
    with pytest.raises(lz.InputError, match=r"missing=\{'x': \[99\]\}"):
        one(values)
    assert one(values, missing={"x*": [99]}).isna().sum() == 1
    assert one(values, missing={"x": []}).max() == 99


@pytest.mark.parametrize(
    "spelling", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y %H:%M", "%d %b %Y", "%Y/%m/%d", "%B %d, %Y"]
)
def test_dates_are_read_in_any_spelling_that_is_certain(spelling):
    days = pd.date_range("2024-02-01", periods=20)
    assert one(list(days.strftime(spelling)), "time").tolist() == days.tolist()


def test_day_and_month_are_never_guessed():
    with pytest.raises(lz.InputError, match="day or the month first"):
        one(["01/02/2024", "02/02/2024"], "time")


@given(st.lists(st.floats(-1e12, 1e12) | st.none(), min_size=1, max_size=9), st.sampled_from([".", ","]))
def test_numbers_survive_being_written_as_text(values, mark):
    values = [0.25, *values]
    text = ["" if value is None else f" {value!r}".replace(".", mark) for value in values]
    np.testing.assert_allclose(one(text), np.array(values, dtype=float), rtol=1e-15)


def test_a_label_keeps_its_commonest_spelling():
    frame = pd.DataFrame({"site": ["LYON", "Lyon", "Lyon", "bern", "Bern", "bern"]})
    assert list(read_columns(frame, [("site", "predictor")]).used["site"].cat.categories) == ["bern", "Lyon"]
