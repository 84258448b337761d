"""Converts a workbook's sheet to CSV, so that workbooks and text files share one parser."""

import csv
import io
import re
import zipfile
from datetime import datetime, timedelta
from pathlib import Path

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from core.errors import UserError

MAX_UNPACKED_BYTES = 1 << 30
MAX_CELLS = 20_000_000
"""From A1 to the last used row and column. calamine allocates 32 bytes for each, filled or not."""
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]+)(\d+)"[^>/]*>')
_BLOCK_BYTES = 1 << 22


def convert_sheet_to_csv(path: Path, sheet_name: str | None, notes: list[str]) -> bytes:
    """UTF-8 text with one line for each row of the sheet."""
    try:
        if zipfile.is_zipfile(path):
            _check_extent(path)
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        if sheet_name is not None and sheet_name not in book.sheet_names:
            raise UserError(
                f"{path} has no sheet {sheet_name!r}. It has: {', '.join(book.sheet_names)}."
            )
        visible_names = [
            sheet.name
            for sheet in book.sheets_metadata
            if (sheet.visible, sheet.typ) == (SheetVisibleEnum.Visible, SheetTypeEnum.WorkSheet)
        ]
        names = visible_names if sheet_name is None else [sheet_name]
        sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in names)
        sheet = max(sheets, key=lambda sheet: sheet.height * sheet.width)
    except (CalamineError, zipfile.BadZipFile, ValueError) as error:
        raise UserError(f"{path} is corrupt or is not a workbook. Save it again.") from error
    if len(names) > 1:
        notes.append(f"Read the largest visible sheet, {sheet.name!r}; --sheet selects another.")
    text = io.StringIO()
    if sheet.start is not None:
        rows = (row if row.count("") < len(row) else () for row in sheet.iter_rows())
        csv.writer(text).writerows(map(_format_cell, row) for row in rows)
    return text.getvalue().encode()


def _check_extent(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise UserError(f"{path} unpacks to over 1 GiB. Export a shorter period, or use CSV.")
        for name in (name for name in archive.namelist() if "worksheets/" in name):
            last_column, last_row = "A", 1
            with archive.open(name) as xml:
                tail = b""
                while block := xml.read(_BLOCK_BYTES):
                    if cells := _FILLED_CELL.findall(tail + block):
                        columns = {last_column, *map(bytes.decode, {cell[0] for cell in cells})}
                        last_column = max(columns, key=_parse_column_number)
                        last_row = max(last_row, *(int(cell[1]) for cell in cells))
                    if _parse_column_number(last_column) * last_row > MAX_CELLS:
                        raise UserError(
                            f"{path} has a sheet whose cells extend to {last_column}{last_row}, "
                            f"over the limit of {MAX_CELLS:,} cells. Delete any cell outside "
                            "the table, or save the sheet as CSV."
                        )
                    tail = block[-200:]


def _parse_column_number(letters: str) -> int:
    return sum((ord(letter) - 64) * 26**power for power, letter in enumerate(letters[::-1]))


def _format_cell(cell: object) -> str:
    if isinstance(cell, float):
        text = repr(cell).removesuffix(".0")
        # 1.234 could be read as 1234 in a column whose text cells have decimal commas.
        return text + "0" if text[-4:-3] == "." and "e" not in text else text
    if isinstance(cell, datetime) and cell.year == 1900:
        cell -= datetime.fromisoformat("1899-12-31")  # A duration of over a day.
    if isinstance(cell, timedelta):
        minutes, seconds = divmod(cell.total_seconds(), 60)
        return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:06.3f}"
    return " ".join(str(cell).split())
