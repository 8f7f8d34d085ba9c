import gzip
import zipfile
from datetime import UTC, datetime, timedelta, timezone

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from visionair_data.tables import files
from visionair_data.tables.numbers import parse_numbers
from visionair_data.tables.table import key, read_tables
from visionair_data.tables.times import DayOrderError, parse_stamps
from visionair_data.tables.writing import write_csv
from visionair_data.time_zones import parse_zone
from visionair_model.errors import InputError


def table_in(path):
    return read_tables(path, lambda keys: "name" in keys, "a name")[0]


def column(*cells):
    return pd.Series(cells, dtype=object)


def test_pm1_is_not_pm10():
    headings = ("PM1.0", "pm1_0", "PM10", "pm10.0", "PM2.5 (µg/m³)", "PM2,5", "PM₂.₅")
    assert [key(h) for h in headings] == ["pm1", "pm1", "pm10", "pm10", "pm25", "pm25", "pm25"]


@pytest.mark.parametrize(
    ("cells", "table_marks", "values"),
    [
        (["12,5", "1,250", "1.013,2"], set(), [12.5, 1.25, 1013.2]),
        (["12.5", "1,250", "1,013.2"], set(), [12.5, 1250, 1013.2]),
        (["1.013", "997"], {","}, [1013, 997]),
        (["9.191", "\uff14\uff15\uff0e\uff15"], set(), [9.191, 45.5]),
        (["1 013,2", "−3", "56%", "1e2", " 7 "], set(), [1013.2, -3, 56, 100, 7]),
    ],
)
def test_numbers(cells, table_marks, values):
    assert parse_numbers(column(*cells), table_marks).values.tolist() == values


def test_numbers_that_cannot_be_known_are_marked():
    numbers = parse_numbers(column("1,250", "inf", "<5", "NA", ""), set())
    assert numbers.values.isna().all()
    assert numbers.ambiguous.tolist() == [True, False, False, False, False]
    assert numbers.unreadable.tolist() == [False, True, True, False, False]


@pytest.mark.parametrize(
    "text",
    [
        "2025-01-29 16:30",
        "2025/1/29 4:30 PM",
        "29.01.2025 16.30",
        "29/01/25 16:30:00",
        "1/29/2025, 4:30 pm",
        "29-Jan-2025 16:30",
        "Wed, January 29, 2025 4:30 PM",
        "20250129T163000",
        "202501291630",
        "45686.6875",
        "1738168200",
    ],
)
def test_spellings_of_a_time(text):
    assert parse_stamps(column(text)).clock[0] == pd.Timestamp("2025-01-29 16:30")


@pytest.mark.parametrize(
    "text", ["16:30", "Jan 2025", "2025-02-30 10:00", "2025-01-29 24:30", "2025-01-29 16:30 IST"]
)
def test_partial_and_impossible_times_are_unreadable(text):
    assert parse_stamps(column(text)).unreadable.all()


@given(st.datetimes(datetime(1990, 1, 1), datetime(2100, 1, 1)), st.integers(-48, 56))  # noqa: DTZ001
def test_iso_times_agree_with_the_standard_library(clock, quarter_hours):
    moment = clock.replace(microsecond=0, tzinfo=timezone(timedelta(minutes=15 * quarter_hours)))
    stamps = parse_stamps(column(moment.isoformat()))
    utc = stamps.clock[0] - timedelta(seconds=stamps.offset_s[0])
    assert utc.replace(tzinfo=UTC) == moment


def test_day_order_is_proved_or_given_but_never_guessed():
    assert parse_stamps(column("01/02/2025", "13/02/2025")).clock[0].month == 2
    assert parse_stamps(column("01/02/2025", "01/13/2025")).clock[0].month == 1
    assert parse_stamps(column("01/02/2025"), "month-first").clock[0].month == 1
    assert parse_stamps(column("01-02-2025"), None, "d-m").clock[0].month == 2
    with pytest.raises(DayOrderError):
        parse_stamps(column("01/02/2025"), None, "d-m")
    with pytest.raises(InputError, match="differ in day order"):
        parse_stamps(column("13/02/2025", "02/14/2025"))


def test_a_span_of_time_is_not_taken_for_an_offset():
    with pytest.raises(InputError, match="span of time"):
        parse_stamps(column("2025-01-29 01:00-02:00", "2025-01-29 02:00-03:00"))


def test_zones():
    assert str(parse_zone("asia/kolkata")) == "Asia/Kolkata"
    assert parse_zone("UTC+5:30").utcoffset(None) == timedelta(hours=5.5)
    with pytest.raises(InputError, match="unknown time zone 'IST'"):
        parse_zone("IST")


@given(st.text(st.sampled_from("=+-@'\",;aé東µ 1"), min_size=1).map(str.strip).filter(bool))
def test_written_text_is_no_formula_and_reads_back(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "written.csv"
    write_csv(path, pd.DataFrame({"name": [text], "value": [-1.5]}))
    table = table_in(path)
    assert table.cells.iat[0, 0][0] not in "=+-@"
    assert (table.text(0).tolist(), table.cells.iat[0, 1]) == ([text], "-1.5")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["Città", "µg/m³ °C", "São José – Süd", "aÑuñoa", "€"])
def test_encodings(tmp_path, encoding, name):
    (path := tmp_path / "t.csv").write_text(f"name,value\n{name},1\n", encoding)
    assert table_in(path).text(0).tolist() == [name]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("t.csv", b"", "empty"),
        ("t.csv", b"\xff\xd8\xff\xe0\0\x10JFIF\0", "not a text file"),
        ("t.csv", b"a,b\n1,2\n", "no header with a name"),
        ("t.csv", b"name,value\na,1\nb,2,5\n", "line 3: more cells"),
        ("t.csv", b'name,value\n"a,1\nb,2\n', "unclosed quote"),
        ("t.csv", b"name,value\n" + b"," * 3000, "over the limit"),
        ("t.csv.gz", gzip.compress(b"name\na\n", mtime=0)[:-9], "damaged"),
        ("t.xlsx", b"name,value\n", "not a workbook"),
    ],
)
def test_broken_files_are_refused_by_cause(tmp_path, name, content, cause):
    (path := tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=cause):
        table_in(path)


def test_the_size_limit_counts_unpacked_bytes(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_BYTES", 1000)
    (path := tmp_path / "t.csv.gz").write_bytes(gzip.compress(b"name\n" * 500))
    with pytest.raises(InputError, match="split the file"):
        table_in(path)


def write_workbook(path, rows_xml):
    main = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
    kinds = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    links = '<Relationships><Relationship Id="a" Type="{}" Target="{}"/></Relationships>'
    parts = {
        "_rels/.rels": links.format(f"{kinds}/officeDocument", "xl/workbook.xml"),
        "xl/_rels/workbook.xml.rels": links.format(f"{kinds}/worksheet", "worksheets/sheet1.xml"),
        "xl/workbook.xml": f'<workbook {main} xmlns:r="{kinds}"><sheets>'
        '<sheet name="One" sheetId="1" r:id="a"/></sheets></workbook>',
        "xl/styles.xml": f'<styleSheet {main}><cellXfs><xf numFmtId="0"/><xf numFmtId="22"/>'
        "</cellXfs></styleSheet>",
        "xl/worksheets/sheet1.xml": f"<worksheet {main}><sheetData>{rows_xml}</sheetData>"
        "</worksheet>",
    }
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return path


def test_workbook_dates_and_numbers(tmp_path):
    rows = (
        '<row r="2"><c r="A2" t="str"><v>name</v></c><c r="B2" t="str"><v>when</v></c></row>'
        '<row r="3"><c r="A3"><v>9.191</v></c><c r="B3" s="1"><v>45686.6875</v></c></row>'
        '<row r="4"><c r="A4" t="str"><v>1,5</v></c><c r="B4" s="1"><v>45687</v></c></row>'
    )
    table = table_in(write_workbook(tmp_path / "t.xlsx", rows))
    stamps = parse_stamps(table.text(1))
    assert table.numbers(0).values.to_dict() == {3: 9.191, 4: 1.5}
    assert stamps.clock.dt.strftime("%d %H:%M").tolist() == ["29 16:30", "30 00:00"]
    assert not stamps.date_only.any()


NAME_ROW = '<row r="1"><c r="A1" t="str"><v>name</v></c></row>'


@pytest.mark.parametrize(
    "stray",
    [
        '<row r="900000"><c r="AZ900000"><v>1</v></c></row>',
        "<row ht='9' r='900000'><c s='0' r='AZ900000'><v>1</v></c></row>",
        '<row r="900000">' + "<c/>" * 51 + '<c t="inlineStr"><is><t>a</t></is></c></row>',
    ],
)
def test_a_stray_cell_far_away_is_refused_before_it_takes_memory(tmp_path, stray):
    with pytest.raises(InputError, match=r"900,000 rows by 52 columns.*delete stray cells"):
        table_in(write_workbook(tmp_path / "t.xlsx", NAME_ROW + stray))


def test_a_far_cell_with_only_a_style_does_no_harm(tmp_path):
    rows = '<row r="2"><c r="A2"><v>7</v></c></row><row r="900000"><c r="AZ900000" s="1"/></row>'
    assert table_in(write_workbook(tmp_path / "t.xlsx", NAME_ROW + rows)).text(0).tolist() == ["7"]


@pytest.mark.parametrize("broken", ['<row r="2"><c r="A2"><v>7', '<row r="two"/>'])
def test_a_broken_sheet_is_refused(tmp_path, broken):
    with pytest.raises(InputError, match="not a workbook"):
        table_in(write_workbook(tmp_path / "t.xlsx", NAME_ROW + broken))


def test_a_value_spelled_like_its_heading_is_no_repeated_header(tmp_path):
    (path := tmp_path / "a.csv").write_text("name,pm25,2024\nname,12,\nb,3,\nname,no2,2024\nc,4,\n")
    first, second = read_tables(path, lambda keys: "name" in keys, "a name")
    assert first.text(0).tolist() == ["name", "b"]
    assert (second.headings[1], second.text(0).tolist()) == ("no2", ["c"])
