"""Writing rows as lines of text: cells between separators, or JSON objects."""

import codecs
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc

from distimpute.tables.cells import decoded, is_text, whole_array
from distimpute.tables.layout import SPACES, Layout
from distimpute.tables.texts import characters, flat, joined, json_text, slices


def delimited_writer(
    sink: pa.NativeFile, suffix: str, names: Sequence[str], source: Layout | None
) -> Callable[[pa.Table], None]:
    """Write the head, and return what appends a block: like `source`, if `suffix` allows."""
    layout = source or Layout(has_header=False)
    separator = {".tsv": "\t", ".tab": "\t"}.get(suffix, layout.separator)
    if suffix == ".csv" and separator in ("\t", SPACES):
        separator = ","
    head = layout.head
    if source is None or separator != source.separator:
        layout, head = replace(layout, separator=separator, padding=""), ""
        if source is None or source.has_header:
            head = _join_rows([pa.array([name]) for name in names], layout).to_pybytes().decode()
    encoder = codecs.getincrementalencoder(layout.encoding)()
    sink.write(encoder.encode(head))

    def write(block: pa.Table) -> None:
        lines = _join_rows([whole_array(flat(cells)) for cells in block.columns], layout)
        plain = layout.encoding == "utf-8"
        sink.write(lines if plain else encoder.encode(lines.to_pybytes().decode()))

    return write


def _join_rows(columns: Sequence[pa.Array], layout: Layout) -> pa.Buffer:
    """Columns of strings as lines of UTF-8, with quotes where the layout or a cell needs them."""
    always = set(layout.quoted)
    cells = [
        _quoted(column.cast(pa.large_string()), layout, position in always)
        for position, column in enumerate(columns)
    ]
    cells[-1] = joined(cells[-1], layout.line_end, null_handling="replace")
    separator = layout.separator + layout.padding
    return characters(joined(*cells, separator=separator, null_handling="replace"))


def _quoted(cells: pa.Array, layout: Layout, always: bool) -> pa.Array:
    specials = f'{layout.separator}"\r\n'
    if always:
        cells = cells.fill_null("")
        chosen = pc.invert(pc.is_in(cells, pa.array(layout.bare, cells.type)))
    elif layout.separator == SPACES:
        cells = cells.fill_null("")
        chosen = pc.match_substring_regex(cells, r'[\s"]|^$')
    elif any(map(characters(cells).to_pybytes().__contains__, specials.encode())):
        chosen = pc.match_substring_regex(cells, f"[{re.escape(specials)}]")
    else:
        return cells
    return pc.if_else(chosen, joined('"', pc.replace_substring(cells, '"', '""'), '"'), cells)


@contextmanager
def writing_json(sink: pa.NativeFile, as_array: bool) -> Iterator[Callable[[pa.Table], None]]:
    """Yield what appends a block, with an object on each line."""
    between = ",\n" if as_array else "\n"
    skipped = len(between)

    def write(block: pa.Table) -> None:
        nonlocal skipped
        keys = [f"{json_text(name)}: " for name in block.column_names]
        starts = [f"{between}{{{keys[0]}", *(f", {key}" for key in keys[1:])]
        for part in slices(block):
            pairs = zip(starts, map(_json_values, part.columns), strict=True)
            sink.write(characters(joined(*chain.from_iterable(pairs), "}"))[skipped:])
            skipped = 0

    sink.write(b"[\n" if as_array else b"")
    yield write
    sink.write(b"\n]\n" if as_array else b"\n")


def _json_values(cells: pa.ChunkedArray) -> pa.Array:
    """NaN is null, and a whole float keeps its point, so that it is read as a float again."""
    values = whole_array(decoded(cells))
    if pa.types.is_floating(values.type):
        values = pc.if_else(pc.is_nan(values), None, values.cast(pa.float64()))
        texts = values.cast(pa.large_string())
        if pc.is_inf(values).true_count:
            texts = pc.replace_substring(texts, "inf", "Infinity")
        if (bare := pc.ascii_is_decimal(pc.ascii_ltrim(texts, "-"))).true_count:
            texts = pc.if_else(bare, joined(texts, ".0"), texts)
    elif pa.types.is_integer(values.type) or pa.types.is_boolean(values.type):
        texts = values.cast(pa.large_string())
    elif is_text(values.type):
        coded = values.dictionary_encode()
        texts = _json_texts(coded.dictionary).take(coded.indices)
    else:
        texts = _json_texts(values)
    return texts.fill_null("null")


def _json_texts(values: pa.Array) -> pa.Array:
    return pa.array([json_text(value) for value in values.to_pylist()], pa.large_string())
