"""Text as people and spreadsheets save it gives the clean file's values, or a clear message."""

import gzip

import pandas as pd
import pytest

from distimpute.errors import UserError
from tests.tables.helpers import edges_of, observed

CLEAN = "id,size,rate,kind\n1,1200,0.5,a\n2,,12.25,b\n3,35000,,a\n4,7,-3.5,\n"
VALUES = {
    "size": [1200, None, 35000, 7],
    "rate": [0.5, 12.25, None, -3.5],
    "kind": ["a", "b", "a", None],
}
EDGES = "source,target\n1,2\n3,4\n"
FOOTER = "Total,36207,9.25,\nAverage,12069.0,3.08,\nSource: census 2020,,,\n"
SEMICOLONS = CLEAN.replace(",", ";")

UNTIDY = {
    "semicolons": SEMICOLONS,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "aligned with spaces": CLEAN.replace(",,", ",NA,").replace(",\n", ",NA\n").replace(",", "  "),
    "declared separator": "sep=;\n" + SEMICOLONS,
    "decimal commas": SEMICOLONS.replace(".", ","),
    "thousands points": SEMICOLONS.replace(".", ",")
    .replace("1200", "1.200")
    .replace("35000", "35.000"),
    "thousands commas": CLEAN.replace("1200", '"1,200"').replace("35000", '"35,000"'),
    "thousands spaces": CLEAN.replace("1200", "1\u202f200").replace("35000", "35\u202f000"),
    "percent": CLEAN.replace(".5,", ".5%,").replace(".25,", ".25%,"),
    "currency": CLEAN.replace("0.5", "$0.50").replace("12.25", "$12.25").replace("-3.5", "($3.50)"),
    "units": CLEAN.replace(".5,", ".5 kg,").replace(".25,", ".25 kg,"),
    "minus sign": CLEAN.replace("-", "−"),
    "trailing minus": CLEAN.replace("-3.5", "3.5-"),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "title": "Towns, by size\n\n" + CLEAN,
    "padded title": "Towns,,,\nExported,2024-05-01,,\n,,,\n" + CLEAN,
    "comments": '# a "quote, and, three, commas\n% more\n' + CLEAN.replace("3,35", "# note\n3,35"),
    "header as a comment": "# " + CLEAN,
    "empty rows": CLEAN.replace("\n2,", "\n\n,,,\n  \n2,") + "\n\n",
    "spaces": CLEAN.replace(",", " , "),
    "all in quotes": "\n".join('"' + '","'.join(row.split(",")) + '"' for row in CLEAN.split()),
    "separator after each row": CLEAN.replace("\n", ",\n"),
    "separator after data only": CLEAN.replace("\n", ",\n").replace("kind,", "kind"),
    "row names from R": CLEAN.replace("id,", ""),
    "index from pandas": CLEAN.replace("id,", ","),
    "ruler under the header": CLEAN.replace("kind\n", "kind\n--,----,----,----\n"),
    "rulers of one cell": "=====\n" + CLEAN.replace("\n3,", "\n-------\n3,") + "=====\n",
    "units that are dashes": CLEAN.replace("kind\n", "kind\n-,-,-,-\n"),
    "Markdown": CLEAN.replace("kind\n", "kind\n:-,--:,---,-\n").replace(",", " | "),
    "repeated header": CLEAN.replace("\n3,", "\n\ufeffid,size,rate,kind\n3,"),
    "totals": CLEAN + FOOTER,
    "integers from pandas": CLEAN.replace("00,", "00.0,").replace("7,", "7.0,"),
    "integers from pandas with commas": SEMICOLONS.replace("00;", "00.0;").replace(".", ","),
    "quotes after spaces": CLEAN.replace(",", ", ").replace(" a", ' "a"').replace("kind", '"kind"'),
    "dashes among words": CLEAN.replace(",\n", ",-\n"),
    "capital key": CLEAN.replace("id", "ID"),
    **{
        f"gaps as {gap}": CLEAN.replace(",,", f",{gap},").replace(",\n", f",{gap}\n")
        for gap in ("NA", "N/A", "n/a", "NaN", "null", "NULL", "\\N", "#N/A", "?", "<NA>", " ")
    },
    **{
        f"numeric gaps as {gap}": CLEAN.replace(",,", f",{gap},")
        for gap in ("-", ".", "None", "#DIV/0!")
    },
}


@pytest.mark.parametrize("name", UNTIDY)
def test_untidy_text_gives_the_clean_values(desk, name):
    store = desk.ingest(UNTIDY[name], EDGES)
    assert observed(store) == VALUES
    assert [column.whole for column in store.columns] == [True, False, False]
    assert edges_of(store) == {(0, 1), (2, 3)}


@pytest.mark.parametrize(
    "text, filled",
    [
        ('id,x\n1,"1,200"\n2,\n3,"35,000"\n', '"1,200"'),
        ("id;x\r\n1;1.200,50\r\n2;\r\n3;2,5\r\n", "1.200,5"),
        ("\ufeffTitle\nid,x\n1,12%\n2,\n3, 07.50%\n", "12%"),
        ("id,x\n1,TRUE\n2,\n3,false\n", "TRUE"),
        ("id,x\n1,1e3\n2,\n3,0.10\n", "1000"),
        ('"id","x"\n"1","a"\n"2",\n"3","b"\n', '"a"'),
        ("id,x\n1,3.0\n2,\n3,-4.0\n", "3.0"),
        ("id,x\n1,007\n2,\n3,007\n", "007"),
        ('id,x\n1,"a ""b"",\nc"\n2,\n3,d\n', '"a ""b"",\nc"'),
        ('id,x\n1,"[1.5, 2]"\n2,\n3,"[0.10,3]"\n', '"[1.5, 2]"'),
    ],
)
def test_text_comes_back_as_typed_with_fills_in_its_manner(desk, text, filled):
    gap = next(gap for gap in ("\n2;", '\n"2",', "\n2,") if gap in text)
    assert desk.text(desk.ingest(text)) == text.replace(gap, gap + filled)


def test_a_table_without_a_header_stays_without(desk):
    store = desk.ingest(CLEAN.partition("\n")[2], EDGES)
    assert list(observed(store).values()) == list(VALUES.values())
    assert desk.text(store).startswith("1,1200,0.5,a\n2,1200,")


def test_years_can_name_columns(desk):
    store = desk.ingest("country,2019,2020,2021\nFR,1.5,2,3\nDE,4,5,6\n")
    assert observed(store) == {"2019": [1.5, 4], "2020": [2, 5], "2021": [3, 6]}


def test_the_user_settles_whether_there_is_a_header(desk):
    assert desk.ingest("0,7\n1,5\n2,6\n", header=True).nodes == 2
    assert desk.ingest("a,red\nb,blue\nc,blue\n", header=False).nodes == 3


def test_a_first_decimal_on_row_100_000(desk):
    rows = "".join(f"{i},{i % 7}\n" for i in range(100_000))
    store = desk.ingest(f"id,x\n{rows}100000,2.5\n")
    assert not store.columns[0].whole
    assert store.values(store.node_of_row[-1:]).numbers[0, 0] == 2.5


def test_a_comma_that_may_be_either_is_asked_about(desk):
    text = "id;x\n1;1,234\n2;5,678\n"
    with pytest.raises(UserError, match=r"(?s)column 'x' of nodes.csv.*'1,234'.*--decimal"):
        desk.ingest(text)
    assert observed(desk.ingest(text, decimal=",")) == {"x": [1.234, 5.678]}
    assert observed(desk.ingest(text, decimal=".")) == {"x": [1234, 5678]}


def test_a_word_among_measurements_is_named(desk):
    text = "id,x\n" + "".join(f"{i},{i}.5\n" for i in range(9)) + "9,pending\n"
    with pytest.raises(UserError, match=r"(?s)'x'.*row 10 has 'pending'.*--null 'pending'"):
        desk.ingest(text)
    assert observed(desk.ingest(text, null=["pending"]))["x"][-2:] == [8.5, None]


def test_a_few_numbers_and_a_word_are_categories(desk):
    store = desk.ingest("id,rooms\n1,1\n2,2\n3,3+\n4,2\n")
    assert store.columns[0].categories == ("1", "2", "3+")


def test_na_is_a_country_among_countries(desk, notices):
    text = "id,country,x\n1,NA,NA\n2,ZA,2\n3,,3\n4,BW,4\n"
    store = desk.ingest(text)
    assert observed(store) == {"x": [None, 2, 3, 4], "country": ["NA", "ZA", None, "BW"]}
    assert any("--null 'NA'" in notice for notice in notices)
    assert observed(desk.ingest(text, null=["NA"]))["country"][0] is None


def test_a_word_typed_in_several_ways_is_one_category(desk):
    words = ["New York", "NEW  YORK", "Ulm", "New York", "new york ", "No", "no", "no", None]
    typed = {"id": range(9), "c": words}
    for nodes in typed, pd.DataFrame(typed).to_csv(index=False):
        store = desk.ingest(nodes)
        assert observed(store)["c"] == [
            *["New York"] * 2,
            "Ulm",
            *["New York"] * 2,
            *["no"] * 3,
            None,
        ]
    assert desk.table(desk.ingest(typed))["c"].to_pylist() == [*words[:-1], "New York"]
    assert observed(desk.ingest("id,c\n1,ULM\n", like=store))["c"] == ["Ulm"]
    assert len(desk.ingest(typed, categorical=["c"]).columns[0].categories) == 6


def test_signs_and_the_case_of_codes_have_meaning(desk, notices):
    store = desk.ingest("id,gene,unit,strand\n1,AA,mAh,+\n2,Aa,MAh,-\n3,aa,mAh,-\n")
    assert [len(column.categories) for column in store.columns] == [3, 2, 2]
    assert "Column 'gene': took 'AA' and 'Aa' for two categories." in notices


def test_a_footer_is_written_back_as_it_was(desk):
    clean, store = desk.ingest(CLEAN, EDGES), desk.ingest(CLEAN + FOOTER, EDGES)
    assert desk.text(store) == desk.text(clean) + FOOTER
    assert desk.table(store) == desk.table(clean)
    again = desk.ingest(desk.write(store, "filled.xlsx"), EDGES)
    assert (again.nodes, desk.text(again)[-len(FOOTER) :]) == (4, FOOTER)


@pytest.mark.parametrize(
    "nodes, label",
    [
        ("id,x\n-,kg\n1,5\n2,6\n3,\n4,5\n", "-"),
        ("id,x\nTotal,16\n1,5\n2,6\n3,\n4,5\n", "Total"),
        ("id,x\n1,5\n2,6\n3,\nSubtotal,11\n4,5\n", "Subtotal"),
        ("id,x\n1,5\n2,6\n3,\n4,5\nAll,16\n", "All"),
        ("id,x\nBP,5\nEni,6\nShell,\nTotal,11\n", "Total"),
        ("id,x\nUlm,5\nBonn,6\nSubtotal,11\nKiel,\nJena,4\n", "Subtotal"),
        ("id,x\nUlm,5\nBonn,6\nWest Total,11\nKiel,\nJena,4\n", "West Total"),
        ({"id": ["1", "2", "3", "Total"], "x": [5, 6, None, 11]}, "Total"),
    ],
)
def test_a_doubtful_row_is_a_node_only_if_an_edge_names_it(desk, nodes, label):
    with pytest.raises(UserError, match=f"'{label}', looks like totals, units or a note"):
        desk.ingest(nodes)
    store = desk.ingest(nodes, f"source,target\n{label},{label}\n")
    assert store.nodes == (nodes.count("\n") - 1 if isinstance(nodes, str) else 4)


def test_the_words_of_a_vocabulary_are_nodes(desk):
    store = desk.ingest("id,x\ncat,5\ntotal,6\nmean,11\ndog,\n", "source,target\ncat,dog\n")
    assert observed(store) == {"x": [5, 6, 11, None]}


def test_rulers_and_headers_among_edges_are_not_nodes(desk):
    store = desk.ingest(CLEAN, EDGES.replace("\n3", "\n---,---\nsource,target\n3"))
    assert (store.nodes, edges_of(store)) == (4, {(0, 1), (2, 3)})


def test_quotes_after_a_space_may_come_late_and_hold_separators(desk):
    text = "id, x\n" + "".join(f"{i}, a\n" for i in range(300)) + '300, "b, c"\n'
    store = desk.ingest(text)
    assert (store.columns[0].categories, desk.text(store)) == (("a", "b, c"), text)
    with pytest.raises(UserError, match=r"line 303 of nodes.csv has 3 cells"):
        desk.ingest(text + '301, "b", c\n')
    with pytest.raises(UserError, match=r"line 303 of nodes.csv opens a quote"):
        desk.ingest(text + '301, "b\n302, a\n')


def test_whole_floats_are_integers_only_where_the_format_cannot_say(desk):
    frame = pd.DataFrame({"id": [1, 2, 3], "n": [3, None, 8], "x": [3.0, 5.0, 8.0]})
    frame.to_csv(desk.folder / "n.csv", index=False)
    frame.to_json(desk.folder / "n.jsonl", orient="records", lines=True)
    frame.to_parquet(desk.folder / "n.parquet")
    for suffix in "csv", "jsonl", "parquet":
        columns = desk.ingest(desk.folder / f"n.{suffix}").columns
        assert [column.whole for column in columns] == [suffix != "parquet", False]
    assert not desk.ingest("id,price\n1,3.00\n2,\n3,8.00\n").columns[0].whole


def test_a_sentinel_is_a_gap_however_it_is_stored(desk):
    for nodes in "id,x\n1,-999.0\n2,2.5\n3,-999\n", {"id": [1, 2, 3], "x": [-999, 2.5, -999]}:
        assert observed(desk.ingest(nodes, null=["-999"])) == {"x": [None, 2.5, None]}


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
@pytest.mark.parametrize("rows_above", [0, 3000])
def test_other_encodings_are_named_and_kept(desk, encoding, rows_above):
    text = "id,town\n" + "".join(f"{-i - 1},Ulm\n" for i in range(rows_above)) + "1,Köln\n2,Köln\n"
    with pytest.raises(UserError, match=r"(?s)nodes.csv is not utf-8 text.*--encoding"):
        desk.ingest(text.encode(encoding))
    store = desk.ingest(text.encode(encoding), encoding=encoding)
    assert observed(store)["town"][-1] == "Köln"
    assert desk.write(store, "filled.csv").read_bytes() == text.encode(encoding)


@pytest.mark.parametrize("row", ["5,1,2", "5,1,2,a,b"])
def test_a_ragged_row_is_named_by_its_line(desk, row):
    with pytest.raises(UserError, match=r"line 6 of nodes.csv has \d cells where the table has 4"):
        desk.ingest(f"{CLEAN}{row}\n")


@pytest.mark.parametrize("last", ["fine", '"fine"'])
def test_a_stray_quote_loses_no_rows(desk, last):
    with pytest.raises(UserError, match=r"line 3 of nodes.csv opens a quote"):
        desk.ingest(f'id,x,note\n1,2,ok\n2,3,"oops\n3,4,fine\n4,5,{last}\n')


def test_a_cut_off_gzip_file_is_refused(desk):
    rows = "".join(f"{i},{i * i}\n" for i in range(5000))
    path = desk.put("nodes.csv.gz", gzip.compress(f"id,x\n{rows}".encode())[:-2000])
    with pytest.raises(UserError, match=r"cannot read nodes.csv.gz"):
        desk.ingest(path)


def test_a_formula_without_a_result_is_not_a_gap(desk):
    frame = pd.DataFrame({"id": [1, 2, 3], "x": [4, "=B2*2", 5]})
    frame.to_excel(path := desk.folder / "nodes.xlsx", index=False, engine="openpyxl")
    with pytest.raises(UserError, match=r"cell B3 of nodes.xlsx is a formula with no saved result"):
        desk.ingest(path)
