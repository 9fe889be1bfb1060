"""From a text table or worksheet of any layout to an AnnData."""

import re
import warnings
from collections.abc import Collection
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

from cellkin._arguments import listed
from cellkin.io.formats import find_layout
from cellkin.io.grid import Grid, clean
from cellkin.io.layouts import ESTIMATORS, ROW_NUMBER_HEADING, Layout, column_kind, plain_heading
from cellkin.io.names import ALIGNMENT_FILE, assemble, names_from_paths
from cellkin.io.numbers import is_number, may_be_thousands, narrowed, parse_numbers
from cellkin.io.sheets import typed_columns

# The plain headings of numbers that describe a gene.
_ANNOTATION = re.compile(
    r"(gene|transcript|tx|feature|exon|exonic|cds|effective|eff|merged)?"
    r"(length|len|size|width|start|end|stop|version|strand)(position|pos|bp|kb)?"
    r"|(gene|tx)?(chr|chrom|chromosome|seq)(scaffold)?(name|names|start|end)?"
    r"|(gene|transcript)length\D+|(gene|percent|percentagegene)?gc(content)?"
    r"|(n|num|numberof)(exons|transcripts)|(exon|transcript)count"
    r"|\D*entrez\D*|(ncbi)?(gene|probe|hgnc|tax|transcript)ids?|id|[gs]weight|gorder"
    r"|(row|grand)?(total|sum|mean|average)s?(counts?|reads)?|basemean|log2?foldchange|logfc|lfcse"
    r"|(gene|hgnc)?(symbol|name|description)|logcpm|aveexpr|stat|p(value|val|adj)|adjpval|fdr|qvalue"
)
# The rows of HTSeq (old and new), STAR and GEO that are no genes.
_SUMMARY = [
    *(
        prefix + name
        for name in (
            "no_feature",
            "ambiguous",
            "too_low_aQual",
            "not_aligned",
            "alignment_not_unique",
        )
        for prefix in ("", "__")
    ),
    *("N_unmapped", "N_multimapping", "N_noFeature", "N_ambiguous", "!series_matrix_table_end"),
]
_TOTAL = re.compile(r"((grand|column) ?)?(total|sum)s?([ _](counts?|reads))?:?", re.IGNORECASE)
_ONE_SAMPLE_FORMATS = ("HTSeq", "STAR", *ESTIMATORS)
# A library is stranded when one strand has this share of the reads that fall on genes.
_STRANDED_SHARE = 0.8


def read_table(
    path: Path,
    sample_names: Collection[str],
    *,
    transpose: bool | None,
    decimal: str | None,
    strand: str,
    genes: pd.Index | None,
) -> AnnData:
    """`sample_names` are those that a sample sheet may be using; `genes`, an earlier file's."""
    grid = Grid(path)
    layout = find_layout(grid, sample_names)
    width = max(len(layout.header), *(len(row.cells) for row in layout.body))
    header = layout.header + [""] * (width - len(layout.header))
    frame = grid.body(layout.body[0].start, width, [layout.name_column])
    all_names = frame.pop(layout.name_column).to_numpy()
    kept = _rows_with_data(frame, all_names, layout, sample_names)
    frame, all_names = (frame, all_names) if kept.all() else (frame[kept], all_names[kept])
    names = pd.Index(all_names)
    if genes is not None and genes.tolist() == all_names.tolist():
        names = genes  # A thousand files of one sample each would hold gigabytes of equal names.
    if transpose is None:
        transpose = layout.format == "table" and (
            names.isin(sample_names).mean() > max(0.5, pd.Index(header).isin(sample_names).mean())
        )
    columns, annotations = _split_columns(frame, header, names, layout, sample_names, transpose)
    if frame[columns[-1]].isna().any():
        _check_short_rows(grid, layout, columns[-1], pd.isna(frame[columns[-1]].iloc[-1]))

    def place(row: int, column: int) -> str:
        heading = path.name if layout.format in _ONE_SAMPLE_FORMATS else header[columns[column]]
        gene, sample = (heading, names[row]) if transpose else (names[row], heading)
        return f"gene {gene!r}, sample {sample!r}"

    is_parsed = all(dtype.kind in "iuf" for dtype in frame.dtypes[columns])
    numbers = frame if frame.shape[1] == len(columns) else frame[columns]
    values = numbers.to_numpy() if is_parsed else None
    if decimal is None and grid.delimiter == ",":
        decimal = "."
    if values is None or decimal == "," or (decimal is None and may_be_thousands(values)):
        cells = grid.body(layout.body[0].start, width).loc[frame.index, columns].to_numpy()
        values = parse_numbers(cells, decimal, place)
    values = narrowed(values)

    of_rows = pd.DataFrame({header[c]: _annotation(frame[c]) for c in annotations}, names)
    of_columns = _column_annotations(header, columns, layout)
    facts: dict[str, object] = {"format": layout.format}
    if layout.format != "table":
        facts["data"] = "bulk"
    if layout.format == "Cluster" and (values < 0).any():
        facts["log_base"] = 2
    if layout.format in _ONE_SAMPLE_FORMATS:
        of_columns = pd.DataFrame(index=names_from_paths([str(path.absolute())]))
    if layout.format == "STAR":
        of_columns["strand"] = chosen = _strand(values) if strand == "auto" else strand
        values = values[:, [header.index(chosen) - 1]]
    if transpose:
        return assemble(np.ascontiguousarray(values), of_rows, of_columns, **facts)
    return assemble(np.ascontiguousarray(values.T), of_columns, of_rows, **facts)


def _check_short_rows(grid: Grid, layout: Layout, last_column: int, ends_in_gap: bool) -> None:
    """Programs leave out empty fields at the ends of rows, but hardly in the last row alone."""
    if grid.delimiter != " " and not ends_in_gap:
        return
    rows = (row for row in grid.raw_rows() if row.start >= layout.body[0].start)
    # Notes below the table have no numbers.
    table = [
        (row.start, len(row.cells))
        for row in rows
        if any(is_number(cell.strip()) for cell in row.cells[1:])
    ]
    short = [(start, width) for start, width in table if width <= last_column]
    if short and grid.delimiter == " ":
        advice = "Where spaces separate the fields, write NA for a missing value."
    elif len(table) > 1 and short == table[-1:]:
        advice = "The file may be cut short. If the values are missing, write NA for them."
    else:
        return
    start, width = short[0]
    raise ValueError(f"line {start + 1} has {width} fields, not {last_column + 1}. {advice}")


def _rows_with_data(
    frame: pd.DataFrame, names: np.ndarray, layout: Layout, sample_names: Collection[str]
) -> np.ndarray:
    """A mask without empty rows, summary rows, totals, and the notes below the table."""
    filled = frame.notna().to_numpy().sum(axis=1)
    keep = (names.astype(bool) | (filled > 0)) & ~pd.Index(names).isin(_SUMMARY)
    if layout.declared_rows not in (None, keep.sum()):
        raise ValueError(
            f"line 2 announces {layout.declared_rows} rows, but there are {keep.sum()}."
        )
    # Among complete rows, one without any value is a note; among gaps, it is a gene.
    has_gaps = np.ptp(filled[keep & (filled > 0)]) > 0 if filled[keep].any() else False

    def is_total(row: int) -> bool:
        return bool(_TOTAL.fullmatch(names[row])) and names[row] not in sample_names

    for row in np.flatnonzero(keep)[::-1]:
        is_note = (
            not filled[row] and (not has_gaps or " " in names[row]) and not layout.declared_rows
        )
        if not (is_note or is_total(row)):
            break
        keep[row] = False
    if is_total(first := int(keep.argmax())):
        keep[first] = False
    if not keep.any():
        raise ValueError("there is no row of values.")
    kept = names[keep]
    if (nameless := np.flatnonzero(~kept.astype(bool))).size:
        where = f"after {kept[nameless[0] - 1]!r}" if nameless[0] else "below the header"
        raise ValueError(f"the row {where} has values but no name. Name it, or delete it.")
    return keep


def _split_columns(
    frame: pd.DataFrame,
    header: list[str],
    names: pd.Index,
    layout: Layout,
    sample_names: Collection[str],
    transpose: bool,
) -> tuple[list[int], list[int]]:
    """The columns of values, and those that annotate the rows."""
    values: list[int] = []
    annotations: list[int] = []
    empty: list[str] = []
    present = frame.notna().to_numpy()
    declared = None if layout.value_columns is None else set(layout.value_columns)
    _check_quotes(names.tolist(), names)
    for position, (column, dtype) in enumerate(frame.dtypes.items()):
        heading, rows = header[column], present[:, position]
        cells = frame[column][rows].astype(str).str.strip() if dtype.kind in "Ob" else None
        if cells is not None:
            _check_quotes(cells, names[rows])
        if not heading:
            if column > 0 and rows.any():  # The first holds row numbers.
                raise ValueError(
                    f"column {column + 1} has no heading, but a value in the row of "
                    f"{names[rows.argmax()]!r}. Name the column, or mend that row."
                )
        elif declared is not None:
            (values if column in declared else annotations).append(column)
        elif heading in sample_names and not transpose:
            if not rows.any():
                raise ValueError(f"sample {heading!r} has no values.")
            values.append(column)
        elif not rows.any() and not transpose:
            empty.append(heading)
        elif (
            (cells is not None and _is_text(cells))
            or (not transpose and _ANNOTATION.fullmatch(plain_heading(heading)))
            or (column < layout.name_column and ROW_NUMBER_HEADING.fullmatch(heading))
        ):
            annotations.append(column)
        else:
            values.append(column)
    if empty:
        warnings.warn(f"Columns without any value are left out: {listed(empty)}.", stacklevel=2)
    if not values:
        raise ValueError(f"no column holds a sample's values; the headings are {listed(header)}.")
    return values, annotations


def _is_text(cells: pd.Series) -> bool:
    return column_kind(cells.iloc[:: len(cells) // 500 + 1]) == "text"


def _check_quotes(cells: Collection[str], names: pd.Index) -> None:
    """A quotation mark that opens a field takes in every line up to the next one."""
    if "\n" in "".join(cells):
        for name, cell in zip(names, cells, strict=True):
            if re.search(r"[\t,;][\d.]+\n", cell):
                first = re.split(r"[\t,;\n]", name)[0]
                raise ValueError(f"a quotation mark in the row of {first!r} is not closed there.")


def _annotation(column: pd.Series) -> np.ndarray:
    if column.dtype.kind != "O":
        return column.to_numpy()
    return np.array([clean(str(cell)) for cell in column.fillna("")], dtype=object)


def _column_annotations(header: list[str], columns: list[int], layout: Layout) -> pd.DataFrame:
    headings = [header[column] for column in columns]
    rows = {
        name: [cells[column] if column < len(cells) else "" for column in columns]
        for name, cells in layout.annotations.items()
    }
    table = typed_columns(pd.DataFrame(rows, headings))
    if all(map(ALIGNMENT_FILE.fullmatch, headings)):
        return table.assign(file=headings).set_axis(names_from_paths(headings))
    return table


def _strand(counts: np.ndarray) -> str:
    forward, reverse = (np.nansum(counts[:, column], dtype=np.float64) for column in (1, 2))
    if max(forward, reverse) <= _STRANDED_SHARE * (forward + reverse):
        return "unstranded"
    return "forward" if forward > reverse else "reverse"
