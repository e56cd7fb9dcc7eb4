"""The JSON reader, and the flattening of nested values into columns that are named by their path.

Only selected paths are decoded, so an object that is keyed by data costs no column per key.
"""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import polars as pl

from workbench.io.values import to_text

# Returns the names to read. None reads all scalars and lists at the top level, and no nested object.
type ColumnSelector = Callable[[list[str]], Iterable[str]] | None

MAX_DEPTH = 6
SAMPLE_SIZE = 200
LIST_ITEM = 0  # In a path, beside the keys of objects.
NULL = 1
KEY = r'"[^"]*":'
PYTHON_CONSTANT = r"([\[:,] ?)(?:NaN|-?Infinity)\b"  # Python writes these, but they are not JSON.
ALL_NULL = pl.all_horizontal(pl.all().is_null())
TOO_DEEP = r"[\[{]{100}|(?:\{[^{}]*){100}"
OBJECT_START = re.compile(r'\s*\{\s*"')
NESTED_VALUE = re.compile(r'\[?\s*\{\s*["}]')
PAGING = (
    r'(?:"(?!user|visitor|session|\w*[iI]d")\w+":\s*(?:"[^"]*"|\w+|\{[^{}]*\}),\s*)+'
    r'(?="(?:results|data|events|rows|records)")'
)
# An array of objects, perhaps as in {"data": [...]} or {"next": null, "results": [...]}.
ARRAY_START = re.compile(
    rf'\s*(?:\{{\s*(?:{PAGING})?"\w+":\s*(?!.*\}}\s*\n\{{))?\[\s*(?=\{{|\]\s*(?:[,}}]|$))'
)
NEXT_RECORD = re.compile(r"(?s)(?:\s*,|.*?\[)\s*(?=\{)")


def convert_to_lines(document: str) -> str:
    """Return the objects of each array in a JSON document as JSON lines."""
    decoder = json.JSONDecoder()
    lines = []
    end = 0
    while match := NEXT_RECORD.match(document, end):
        end = decoder.raw_decode(document, match.end())[1]
        lines.append(document[match.end() : end].replace("\n", " "))
    if lines and not document[end:].lstrip().startswith("]"):
        raise json.JSONDecodeError("Expecting an object or ']'", document, end)
    return "\n".join(lines)


def decode_objects(objects: pl.Series, select: ColumnSelector) -> pl.DataFrame:
    """Decode JSON objects, with all scalars as text. An invalid object gives a row of nulls."""
    objects = objects.fill_null("{}")
    try:
        return _decode_valid_objects(objects, select)
    except pl.exceptions.PolarsError, ValueError, RecursionError:
        objects = objects.str.replace_all(PYTHON_CONSTANT, "${1}null")
        is_invalid = objects.str.json_path_match("$").is_null() | objects.str.contains(TOO_DEEP)
        return _decode_valid_objects(objects.set(is_invalid, "{}"), select)


def decode_column(column: pl.Series, name: str, select: ColumnSelector) -> pl.Series:
    """Decode a column of JSON values, whose paths begin with `name`."""
    objects = f"{{{json.dumps(name)}:" + column.str.replace_all("\n", " ") + "}"
    return decode_objects(objects, select).get_column(name, default=column.alias(name))


def _decode_valid_objects(objects: pl.Series, select: ColumnSelector) -> pl.DataFrame:
    paths = dict.fromkeys(path for text in _sample_objects(objects) for path in _iter_paths(json.loads(text)))
    names = {path: ".".join(key for key in path if isinstance(key, str)) for path in paths}
    if select:
        selected = set(select(list(dict.fromkeys(names.values()))))
    else:
        selected = {name for path, name in names.items() if path[1:2] in ((), (NULL,), (LIST_ITEM,))}
    # The items of a key-value list are selected by their keys, once these are decoded.
    used = [
        path
        for path in paths
        if names[path] in selected or (LIST_ITEM in path and {"key", "value"} & {*path})
    ]
    schema = _build_type(used or [("",)]).to_schema()
    return pl.read_ndjson(objects.str.join("\n").cast(pl.Binary).item(), schema=schema, ignore_errors=True)


def _sample_objects(objects: pl.Series) -> pl.Series:
    """Return objects that have every key among them. Extracting keys is slow, so known ones are counted."""
    head = objects.head(SAMPLE_SIZE)
    known_keys = head.str.extract_all(KEY).explode().unique(maintain_order=True).head(500)
    key_counts = objects.str.count_matches('":', literal=True)
    known_counts = objects.str.count_matches(known_keys.str.escape_regex().str.join("|").item() or KEY)
    novel = objects.filter(key_counts > known_counts).to_frame("text")
    keys = novel.with_columns(key=pl.col("text").str.extract_all(KEY)).explode("key")
    first_uses = keys.filter(pl.col("key").is_first_distinct())["text"].unique(maintain_order=True)
    return pl.concat([head, objects.filter(key_counts.is_first_distinct()), first_uses])


def _iter_paths(value: Any, path: tuple = ()) -> Iterator[tuple]:
    if value is None or value in ([], {}):
        yield *path, NULL
    elif len(path) > MAX_DEPTH or not isinstance(value, dict | list):
        yield path
    else:
        for key, item in value.items() if isinstance(value, dict) else ((LIST_ITEM, item) for item in value):
            yield from _iter_paths(item, (*path, key))


def _build_type(paths: list[tuple]) -> Any:
    """Return the type with these paths. Values of mixed types are text, where Polars' inference fails."""
    children = defaultdict(list)
    for path in paths:
        if path and path[0] != NULL:
            children[path[0]].append(path[1:])
    if () in paths or not children:
        return pl.String
    if LIST_ITEM in children:
        return pl.List(_build_type(children[LIST_ITEM]))
    return pl.Struct({key: _build_type(tails) for key, tails in children.items()})


def flatten_table(table: pl.DataFrame, select: ColumnSelector) -> pl.DataFrame:
    """Replace structs, key-value lists and JSON text by their leaves. Other lists stay."""
    return pl.DataFrame({leaf.name: leaf for column in table for leaf in _flatten_column(column, select)})


def _flatten_column(column: pl.Series, select: ColumnSelector) -> Iterator[pl.Series]:
    name = re.sub(r"^(\^.*\$|\*)$", r"\1 ", column.name)  # Polars takes those names for patterns.
    column = column.alias(name)
    may_be_json = column.dtype == pl.String and name.count(".") < MAX_DEPTH
    if may_be_json and any(map(NESTED_VALUE.match, column.drop_nulls().head(20))):
        column = decode_column(column, name, select)
    if column.dtype == pl.Array:
        column = column.arr.to_list()
    if column.dtype == pl.Map:
        column = column.map.entries()
    if column.dtype == pl.Struct:
        for field in column.struct.unnest() if select else []:
            yield from _flatten_column(field.alias(f"{name}.{field.name}"), select)
    elif {field.name for field in getattr(getattr(column.dtype, "inner", None), "fields", [])} == {
        "key",
        "value",
    }:
        keys = column.explode().struct["key"].drop_nulls().unique(maintain_order=True)
        keys_by_name = {f"{name}.{key}": key for key in keys}
        for leaf_name in select(list(keys_by_name)) if select else []:
            items = column.list.filter(pl.element().struct["key"] == keys_by_name[leaf_name])
            typed_values = _flatten_column(items.list.first().struct["value"], list)
            yield pl.select(pl.coalesce(map(to_text, typed_values)).alias(leaf_name)).to_series()
    else:
        yield column.alias(name)
