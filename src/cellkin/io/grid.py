"""A text table or worksheet as rows of cells, before anything is known of their meaning."""

import csv
import io
import re
import unicodedata
import warnings
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO, NamedTuple

import pandas as pd

from cellkin._arguments import listed
from cellkin._parallel import map_blocks
from cellkin.io.numbers import MISSING, is_number
from cellkin.io.sources import ZIP, open_bytes, starts_with
from cellkin.io.tables import unprotect

_HEAD_ROWS = 60
# Before 3.1, pandas' default conversion is exact only up to 15 digits.
_ROUNDS_LONG_NUMBERS = tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1)
# The size of a piece. pandas takes the GIL for each of its columns, so these must be long.
_FEWEST_CHARACTERS, _PIECE_ROWS, _MOST_VALUES = 1 << 19, 2500, 1 << 24


class Row(NamedTuple):
    start: int  # how many lines of the file come before it
    cells: list[str]

    @property
    def filled(self) -> int:
        return len(self.cells) - self.cells.count("")


def clean(field: str) -> str:
    """A name without stray spaces, and with accents in the one form in which they compare equal."""
    field = field.strip()
    if not field.isascii():
        field = unicodedata.normalize("NFC", field.strip("\ufeff\u200b"))
    return unprotect(field) if field.startswith("'") else field


def cleaned(fields: Collection[str]) -> list[str]:
    """`clean` for each, which mostly comes to stripping."""
    joined = "".join(fields)
    return [*map(str.strip if joined.isascii() and "'" not in joined else clean, fields)]


def commonest(values: Iterable[int]) -> int:
    counts = Counter(values)
    return max(counts, key=lambda value: (counts[value], value), default=0)


class Grid:
    """`head` holds the first rows that are not empty; `body` parses the bulk with pandas."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._worksheet = _worksheet_text(path) if starts_with(path, ZIP) else None
        with self._open() as file:
            lines = list(islice(filter(str.strip, file), _HEAD_ROWS))
        if any("\0" in line for line in lines):
            raise ValueError("this is no text table, workbook or HDF5 file: it holds NUL bytes.")
        self.delimiter = "\t" if self._worksheet is not None else _delimiter(lines)
        self.head = self.first_rows(_HEAD_ROWS)
        if not self.head:
            raise ValueError("the file is empty.")

    @contextmanager
    def _open(self, start: int = 0) -> Iterator[IO[str]]:
        with (
            io.TextIOWrapper(open_bytes(self.path), encoding="utf-8-sig")
            if self._worksheet is None
            else io.StringIO(self._worksheet)
        ) as file:
            for _ in range(start):
                file.readline()
            yield file

    def raw_rows(self) -> Iterator[Row]:
        with self._open() as file:
            lines = map(str.strip, file) if self.delimiter == " " else file
            reader = csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True)
            start = 0
            for fields in reader:
                yield Row(start, fields)
                start = reader.line_num

    def rows(self) -> Iterator[Row]:
        """Those that are not empty, cleaned."""
        rows = (Row(start, cleaned(fields)) for start, fields in self.raw_rows())
        return (row for row in rows if row.filled)

    def first_rows(self, count: int) -> list[Row]:
        return list(islice(self.rows(), count))

    def body(self, start: int, width: int, text: Collection[int] | None = None) -> pd.DataFrame:
        """The rows from line `start` on, in `width` numbered columns.

        The `text` columns, by default all, come as cleaned strings; the rest as pandas infers.
        """
        text = range(width) if text is None else text
        cells = [cell for row in self.head for cell in row.cells]
        parse = partial(
            pd.read_csv,
            sep=r"\s+" if self.delimiter == " " else self.delimiter,
            names=range(width),
            index_col=False,
            skipinitialspace=True,
            keep_default_na=False,
            na_values=dict.fromkeys(set(range(width)) - set(text), MISSING),
            converters=dict.fromkeys(text, str),
            low_memory=False,
        )
        if _ROUNDS_LONG_NUMBERS and any(is_number(cell) for cell in cells if len(cell) > 16):
            parse = partial(parse, float_precision="round_trip")
        line_length = len(",".join(cells)) // len(self.head)
        with self._open(start) as file:
            size = max(_FEWEST_CHARACTERS, min(_PIECE_ROWS, _MOST_VALUES // width) * line_length)
            pieces = list(iter(lambda: (file.read(size) + file.readline()).encode(), b""))
        try:
            frame = _parsed(pieces, parse, self.delimiter.join("0" * width))
        except pd.errors.ParserError as error:
            raise ValueError(_explain(str(error), start)) from None
        for column in text:
            if (names := cleaned(given := frame[column].tolist())) != given:
                frame[column] = names
        return frame


def _parsed(pieces: list[bytes], parse: Callable[..., pd.DataFrame], zeros: str) -> pd.DataFrame:
    """Pieces are parsed on all threads, as pandas releases the GIL."""

    def parse_piece(index: int, _: int) -> pd.DataFrame:
        if not index:
            return parse(io.BytesIO(pieces[0]))
        # pandas would cut a first row that is too long, where it refuses a later one.
        return parse(io.BytesIO(f"{zeros}\n".encode() + pieces[index])).iloc[1:]

    if len(pieces) > 1:
        # A fault, a cut inside quotes, or a column that turns from numbers to text needs the whole.
        with suppress(pd.errors.ParserError):
            frames = map_blocks(parse_piece, len(pieces), 1)
            kinds = {"".join(dtype.kind for dtype in frame.dtypes) for frame in frames}
            # Below the zeros, TRUE and FALSE are text.
            texts = frames[0].select_dtypes(exclude="number").items()
            logical = any(pd.api.types.infer_dtype(column) == "boolean" for _, column in texts)
            if len({kind.replace("i", "f") for kind in kinds}) == 1 and not logical:
                return pd.concat(frames, ignore_index=True)
    return parse(io.BytesIO(b"".join(pieces)))


def _explain(parser_error: str, lines_before: int) -> str:
    if found := re.search(r"Expected (\d+) fields in line (\d+), saw (\d+)", parser_error):
        expected, line, seen = map(int, found.groups())
        return (
            f"line {line + lines_before} has {seen} fields, but the table has {expected} columns. "
            "Put quotes around a field that holds the separator."
        )
    if found := re.search(r"EOF inside string starting at row (\d+)", parser_error):
        return f"a quotation mark in line {int(found[1]) + lines_before + 1} is never closed."
    return parser_error.strip()


def _delimiter(lines: list[str]) -> str:
    if 2 * sum("\t" in line for line in lines) >= len(lines):
        return "\t"

    def regular_rows(delimiter: str) -> int:
        widths = [len(fields) for fields in csv.reader(lines, delimiter=delimiter)]
        width = commonest(widths)
        # R leaves one field out of the header.
        return sum(other > 1 and width - other in (0, 1) for other in widths)

    # Semicolons win a tie, as the commas beside them are decimal.
    scores = {delimiter: regular_rows(delimiter) for delimiter in ";,"}
    best = max(scores, key=scores.__getitem__)
    if scores[best]:
        return best
    return "\t" if any("\t" in line for line in lines) else " "


def _worksheet_text(path: Path) -> str:
    """The first visible worksheet that has a table, as tab-separated text."""
    from openpyxl import load_workbook

    with open_bytes(path) as file:
        try:
            workbook = load_workbook(io.BytesIO(file.read()), read_only=True, data_only=True)
            for sheet in workbook.worksheets:
                sheet.reset_dimensions()  # Some programs record a wrong size.
            tables = [
                sheet
                for sheet in workbook.worksheets
                if sheet.sheet_state == "visible" and any(True for _ in _margins(sheet.values))
            ]
            rows = list(tables[0].values) if tables else []
        except (KeyError, OSError, SyntaxError) as error:
            raise ValueError(f"this is no .xlsx workbook ({error}). Unpack an archive.") from None
    if not tables:
        raise ValueError(f"there is no table in its worksheets, {listed(workbook.sheetnames)}.")
    if others := [sheet.title for sheet in tables[1:]]:
        warnings.warn(
            f"Of {path.name}, the worksheet {tables[0].title!r} is read, and not {listed(others)}. "
            "To read another, save it as a file of its own.",
            stacklevel=2,
        )
    margin, text = min(_margins(rows)), io.StringIO()
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(row[margin:] for row in rows)
    return text.getvalue()


def _margins(rows: Iterable[tuple[object, ...]]) -> Iterator[int]:
    """The first column in use, for each row that uses more than one."""
    for row in rows:
        used = list(islice((i for i, cell in enumerate(row) if cell is not None), 2))
        if len(used) > 1:
            yield used[0]
