"""Inputs that users really bring. Each is read as its author meant it, or stops with the cause."""

import datetime
import gzip
import re
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyreadstat
import pytest

import latentzoo as lz
from latentzoo.cli import main
from latentzoo.data import formats
from latentzoo.data.column import as_numbers

SURVEY = lz.simulate("ideal-point", n=120, items=4, seed=1).data.round(2).assign(age=20 + np.arange(120) % 47)
TEXT = SURVEY.to_csv(index=False)
LIKERT = dict(enumerate(["Strongly disagree", "Disagree", "Neither", "Agree", "Strongly agree", "Don't know"], 1))
RATINGS = pd.DataFrame(np.random.default_rng(1).integers(1, 7, (120, 4)), columns=["q1", "q2", "q3", "q4"])


def read(data, **fields):
    return lz.IdealPoint(["q*"], "y", ["age"], **fields).read(data)[1]


def design(data, **fields):
    model, table = lz.IdealPoint(["q*"], "y", ["age"], **fields).read(data)
    return model.design(table.used, np.random.default_rng(0))


def assert_clean(data, **fields):
    pd.testing.assert_frame_equal(read(data, **fields).frame, read(SURVEY).frame)


def with_cells(name, *values):
    return SURVEY.assign(**{name: [*values, *SURVEY[name][len(values) :]]})


@pytest.fixture
def file(tmp_path):
    def write(text, name="data.csv", encoding="utf-8"):
        (tmp_path / name).write_text(text, encoding)
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    ("data", "missing", "message"),
    [
        (with_cells("age", 31250), {}, "'age' holds 31250,"),
        (with_cells("y", -200, -200), {}, "'y' holds -200,"),
        (with_cells("y", -99, -88), {"y": [-99]}, r"'y' holds -88,.*\[-99, -88\]"),
        (with_cells("y", -777.5, 4321), {}, "'y' holds -777.5, 4321,"),
        (with_cells("y", *[-200] * 80), {}, "'y' holds -200,"),
    ],
)
def test_values_that_stand_apart_stop_until_they_are_vouched_for(data, missing, message):
    with pytest.raises(lz.InputError, match=message):
        read(data, missing=missing)
    assert read(data, missing={"*": []}).frame.notna().all(axis=None)


def test_a_code_can_be_declared_beside_real_extremes():
    assert read(with_cells("y", -99, 500), missing={"y": [-99, "no others"]}).frame["y"][:2].fillna(0).tolist() == [
        0,
        500,
    ]


def test_a_code_in_single_precision_is_missing(tmp_path):
    with_cells("y", *[99.9] * 5).astype({"y": "float32"}).to_stata(tmp_path / "data.dta", write_index=False)
    assert read(tmp_path / "data.dta", missing={"y": [99.9]}).frame["y"].isna().sum() == 5


def test_codes_that_are_not_evenly_spaced_need_a_word():
    votes = SURVEY.assign(**(SURVEY.filter(like="q") * 5 + 1).mask(RATINGS == 3, 9))
    with pytest.raises(lz.InputError, match="codes 1, 6, 9, which are not evenly spaced"):
        design(votes)
    assert design(votes, missing={"q*": [9]}).items[0].labels == ["1", "6"]
    unused = SURVEY.assign(**RATINGS.assign(q1=RATINGS["q1"].replace(3, 2)))
    assert design(unused).items[0].values == [1, 2, 4, 5, 6]


def test_value_labels_stop_at_dont_know_and_then_name_the_answers(tmp_path):
    labels = dict.fromkeys(RATINGS, LIKERT)
    pyreadstat.write_sav(SURVEY.assign(**RATINGS), tmp_path / "data.sav", variable_value_labels=labels)
    with pytest.raises(lz.InputError, match="'q1' holds \"Don't know\""):
        read(tmp_path / "data.sav")
    for declared in (6, "Don\u2019t know"):
        assert design(tmp_path / "data.sav", missing={"q*": [declared]}).items[0].labels == list(LIKERT.values())[:5]


def test_labelled_codes_from_zero_keep_their_numbers(tmp_path):
    data = SURVEY.assign(y=np.arange(120) % 3)
    data.to_stata(tmp_path / "data.dta", write_index=False, value_labels={"y": {0: "cold", 1: "warm", 2: "hot"}})
    column = read(tmp_path / "data.dta").frame["y"]
    assert (as_numbers(column).tolist(), column[2]) == (data["y"].tolist(), "2 = hot")


def test_the_words_of_a_usual_scale_have_their_order():
    ratings = RATINGS.assign(q1=RATINGS["q1"].replace(2, 1))
    words = SURVEY.assign(**ratings.map(LIKERT.get))
    with pytest.raises(lz.InputError, match='holds "Don\'t know", which is no answer'):
        read(words)
    found = read(words, missing={"q*": ["don't know"]}).frame["q1"]
    np.testing.assert_array_equal(as_numbers(found), ratings["q1"].replace(6, np.nan))


@pytest.mark.parametrize(
    "scale",
    [
        ["Never", "Rarely", "Sometimes", "Often", "Always"],
        ["Poor", "Fair", "Good", "Very good", "Excellent"],
        ["Very dissatisfied", "Somewhat dissatisfied", "Neutral", "Somewhat satisfied", "Very satisfied"],
        ["Disagree strongly", "Disagree", "Agree", "Agree strongly"],
        ["Not improved", "Improved"],
    ],
)
def test_other_known_scales(scale):
    assert list(read(SURVEY.assign(y=np.resize(scale[::-1], 120))).frame["y"].cat.categories) == scale


def test_yes_counts_as_high_whatever_its_code_and_the_answer_says_so(tmp_path, quick):
    data = SURVEY.assign(y=np.where(SURVEY["y"] > 0, 1, 2))
    pyreadstat.write_sav(data, tmp_path / "data.sav", variable_value_labels={"y": {1: "Yes", 2: "No"}})
    fit = quick(lz.IdealPoint(["q*"], "y", family="normal", anchor="q1"), tmp_path / "data.sav")
    pd.testing.assert_frame_equal(fit.summary(), quick(fit.model, data.assign(y=2 - data["y"])).summary())
    assert "In 'y', 'Yes' counts as high." in fit.answer()


def test_declared_levels_keep_their_places_and_an_unseen_one_is_named(quick):
    data = SURVEY.assign(y=np.resize([1, 2, 4, 5], 120))
    assert as_numbers(read(data, levels={"y": [1, 2, 3, 4, 5]}).frame["y"]).tolist() == data["y"].tolist()
    fit = quick(lz.IdealPoint(["q*"], levels={"q*": [0, 1, 2]}), SURVEY)
    with pytest.raises(lz.InputError, match="'q1' holds '2', which the fit never saw"):
        fit.scores(SURVEY.assign(q1=2))


@pytest.mark.parametrize("closed_by", [None, 60])
def test_a_stray_quote_stops_at_its_line(closed_by, file):
    notes = ["ok"] * 40 + ["@said so"] + ["ok"] * 79
    if closed_by:
        notes[closed_by] = "5@"
    with pytest.raises(lz.InputError, match=r"Line 42 .* opens a quote"):
        read(file(SURVEY.assign(note=notes).to_csv(index=False).replace("@", '"')))
    assert_clean(file(SURVEY.assign(note="two,\nlines").to_csv(index=False)))


def test_results_line_up_with_the_frame_that_pandas_reads(file, quick):
    lines = TEXT.splitlines()
    path = file("\n".join([*lines[:3], ",,,,,", "", *lines[3:], "1"]))
    scores = quick(lz.IdealPoint(["q*"]), path).scores()
    assert scores.index.equals(pd.read_csv(path).index)
    assert scores["trait"].isna().to_numpy().nonzero()[0].tolist() == [2]


def test_a_total_above_another_summary_stops(tmp_path):
    foot = pd.DataFrame([SURVEY.sum(), SURVEY.count()]).assign(id=["Total", "N"])
    pd.concat([SURVEY.assign(id="p"), foot]).to_excel(tmp_path / "data.xlsx", index=False)
    with pytest.raises(lz.InputError, match=r"Line 122 .* 'Total'"):
        read(tmp_path / "data.xlsx")


def test_points_beside_whole_hundreds_may_be_thousands(file):
    income = [f"{x:,}".replace(",", ".") for x in 700 + 17 * np.arange(120)]
    with pytest.raises(lz.InputError, match=r"'age' holds '1.006', where the mark may separate thousands"):
        read(file(SURVEY.assign(age=income).to_csv(index=False, sep="\t"), "data.tsv"))


@pytest.mark.parametrize("spelling", ["{}%", "{} %", "${}", "{} €", "£{}.00", "EUR {}"])
def test_percentages_and_money_are_numbers(spelling):
    assert_clean(SURVEY.assign(age=SURVEY["age"].map(spelling.format)))


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["$5", "€6"], "different units"),
        (["5%", "0.06"], "different units"),
        ([f"{x} kg" for x in range(40)], "with units"),
    ],
)
def test_other_units_stop(cells, message):
    with pytest.raises(lz.InputError, match=message):
        read(SURVEY.assign(age=np.resize(cells, 120)))


@pytest.mark.parametrize("delimiter", " \t,")
def test_row_names_without_a_header_are_read_as_r_wrote_them(delimiter, file):
    header = delimiter.join(f'"{name}"' for name in SURVEY)
    assert_clean(file(f"{header}\n{SURVEY.to_csv(header=False, sep=delimiter)}", "data.txt"))


def test_trailing_delimiters_are_passed_over(file):
    semicolons = SURVEY.to_csv(index=False, sep=";", decimal=",")
    assert_clean(file(semicolons.replace("\n", ";;\n")))
    assert_clean(file(TEXT.replace("\n", ",\n").replace(",\n", "\n", 1)))


def test_extra_header_rows_are_skipped_with_a_note(file):
    extra = pd.DataFrame(
        [[f"Question {j}?" for j in range(6)], [f'{{"ImportId":"QID{j}"}}' for j in range(6)]], columns=SURVEY.columns
    )
    path = file(pd.concat([extra, SURVEY.astype(object)]).to_csv(index=False))
    assert_clean(path)
    assert "2 extra header rows" in read(path).notes[0]


def test_text_in_another_encoding_needs_its_name(file, tmp_path):
    path = file(SURVEY.assign(town="Köln").to_csv(index=False), encoding="cp1252")
    with pytest.raises(lz.InputError, match="--encoding cp1252"):
        read(path)
    assert lz.read_table(path, encoding="cp1252")["town"][0] == "Köln"
    model = file('model = "ideal-point"\nitems = ["q*"]', "model.toml")
    assert main(["fit", str(model), str(path), "--encoding", "cp1252", "--out", str(tmp_path / "out")]) == 0


def test_more_formats_read_like_a_clean_file(tmp_path):
    (tmp_path / "data.csv.gz").write_bytes(gzip.compress(TEXT.encode()))
    SURVEY.to_feather(tmp_path / "data.feather")
    pyreadstat.write_xport(SURVEY, tmp_path / "DATA.XPT")
    for name in ("data.csv.gz", "data.feather", "DATA.XPT"):
        assert_clean(tmp_path / name)
    (tmp_path / "data.sas7bdat").write_text("not SAS")
    with pytest.raises(lz.InputError, match="cannot be read"):
        read(tmp_path / "data.sas7bdat")


def test_the_docs_list_the_formats_as_the_help_does():
    page = (Path(__file__).parents[2] / "docs" / "data.md").read_text("utf-8")
    assert formats.described() in re.sub(r"\s+", " ", page.replace("`", ""))


def series(times):
    data = pd.DataFrame(np.random.default_rng(1).normal(size=(len(times), 2)), columns=["y1", "y2"]).assign(time=times)
    return lz.FunctionalFactors({"f": ["y*"]}, "time").read(data)[1].frame["time"]


MONTHS, NIGHT = (
    pd.date_range("2020", periods=30, freq="MS"),
    pd.date_range("2020-01-01 20:00", periods=48, freq="10min"),
)


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (MONTHS.strftime("%b-%y"), "'Jan-20', whose year"),
        (MONTHS.strftime("%Y%m").astype(int), "leaps from 202012 to 202101"),
        (MONTHS.strftime("%Y.%m"), "leaps from 202012 to 202101"),
        (pd.date_range("2020", periods=40).strftime("%Y%m%d"), "leaps from 20200131 to 20200201"),
        (NIGHT.strftime("%H:%M"), "pass midnight"),
        (NIGHT[:20].strftime("%H%M").astype(int), "leaps from 2050 to 2100"),
    ],
)
def test_times_that_would_have_to_be_guessed_stop(times, message):
    with pytest.raises(lz.InputError, match=message):
        series(times)


def test_times_that_are_certain_are_read():
    assert (series(MONTHS.strftime("%b %Y")) == MONTHS).all()
    assert set(series(NIGHT[:20].strftime("%H:%M")).diff()[1:]) == {pd.Timedelta(minutes=10)}
    for numbers in (np.arange(1950, 2020), 1950 + np.arange(70) / 4, 1.6e9 + 3600 * np.arange(70), 10 * np.arange(70)):
        assert (series(numbers) == numbers).all()


@pytest.mark.parametrize("kind", ["sav", "parquet", "xlsx", "csv"])
def test_a_date_is_no_covariate(kind, tmp_path):
    data, path = SURVEY.assign(age=[datetime.date(2024, 1, 1 + i % 20) for i in range(120)]), tmp_path / f"data.{kind}"
    {
        "sav": lambda path: pyreadstat.write_sav(data, path),
        "parquet": data.to_parquet,
        "xlsx": data.to_excel,
        "csv": data.to_csv,
    }[kind](path)
    with pytest.raises(lz.InputError, match="'age' holds dates"):
        read(path)


def test_categoricals_from_arrow_are_as_in_pandas(tmp_path):
    data = SURVEY.assign(age=np.resize(["young", "old", "middle"], 120))
    polars = pl.from_pandas(data).cast({"age": pl.Categorical})
    polars.write_parquet(tmp_path / "data.parquet")
    arrow = pa.table(
        {name: pa.array(column).dictionary_encode() if name == "age" else column for name, column in data.items()}
    )
    for frame in (polars, arrow, tmp_path / "data.parquet", arrow.to_pandas(types_mapper=pd.ArrowDtype)):
        assert list(read(frame).frame["age"].cat.categories) == ["middle", "old", "young"]
    enum = polars.cast({"age": pl.Enum(["young", "middle", "old"])})
    assert list(read(enum).frame["age"].cat.categories) == ["young", "middle", "old"]
    ranks = SURVEY.assign(y=pd.Categorical(np.resize([1, 2, 3], 120), [3, 2, 1], ordered=True))
    assert as_numbers(read(ranks).frame["y"])[:3].tolist() == [3, 2, 1]


@pytest.fixture
def workbook(tmp_path):
    def edited(edit):
        SURVEY.to_excel(tmp_path / "data.xlsx", index=False)
        book = openpyxl.load_workbook(tmp_path / "data.xlsx")
        edit(book.active)
        book.save(tmp_path / "data.xlsx")
        return tmp_path / "data.xlsx"

    return edited


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda sheet: sheet.cell(5, 5, "#REF!"), "'y' holds '#REF!'"),
        (lambda sheet: sheet.cell(5, 5, "=A1+1"), r"'y' holds '=A1\+1'"),
        (lambda sheet: sheet.merge_cells("A5:B5"), "'q2' holds '#MERGED!'"),
    ],
)
def test_unfinished_cells_in_a_workbook_stop(edit, message, workbook):
    with pytest.raises(lz.InputError, match=message):
        read(workbook(edit))


def test_a_workbook_is_read_as_the_user_sees_it(workbook):
    assert read(workbook(lambda sheet: sheet.merge_cells("F2:F4"))).frame["age"][:4].tolist() == [20, 20, 20, 23]

    def hide_another(sheet):
        sheet.parent.copy_worksheet(sheet).sheet_state = "hidden"

    assert_clean(workbook(hide_another))


def test_misnamed_columns_in_new_rows_warn_and_an_id_may_have_any_name(quick):
    fit = quick(lz.IdealPoint(["q*"], id="trait"), SURVEY.assign(trait=range(120)))
    assert fit.scores()["trait_id"].tolist() == list(range(120))
    with pytest.warns(UserWarning, match="lack 'q2', 'q3', 'q4'"):
        fit.scores(SURVEY.rename(columns={"q2": "b", "q3": "c", "q4": "d"}))


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (["q1", "q1", "q3", "q4", "y", "age"], "2 columns called 'q1'"),
        (pd.MultiIndex.from_product([["a"], SURVEY]), "MultiIndex"),
    ],
)
def test_odd_headers_name_their_cause(columns, message):
    with pytest.raises(lz.InputError, match=message):
        read(SURVEY.set_axis(columns, axis=1))
