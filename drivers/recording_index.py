"""A recording's frames.csv."""

import math
import re
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from core.errors import SourceError, UserError
from core.frames import CalibrationKind
from core.sensor_settings import SensorSettings, parse_sensor_settings

INDEX_FILE_NAME = "frames.csv"
_TEXT_COLUMNS = {"name", "camera_serial", "kind", "sensor_settings"}
# The table reader's remedies may name options that commands on recordings do not have.
_OPTION_ADVICE = re.compile(r"(?<=\. )[^.]* --[a-z]+ .*$")
_SAVE_ADVICE = "Save it as CSV in UTF-8, with decimal points."


class IndexRow(BaseModel):
    """The metadata of a `PrismFrame`."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    name: str
    time_s: float
    bits: int = Field(ge=8, le=16)
    exposure_visible_ms: float = Field(gt=0)
    exposure_nir_ms: float = Field(gt=0)
    speed_m_min: float | None = None
    camera_c: float | None = None
    camera_serial: str | None = None
    gain_visible_db: float | None = None
    gain_nir_db: float | None = None
    kind: CalibrationKind | None = None
    temperature_k: float | None = Field(default=None, gt=0)
    sensor_settings: SensorSettings | None = None

    @field_validator("sensor_settings", mode="before")
    @classmethod
    def _parse_sensor_settings(cls, text: str | None) -> SensorSettings | None:
        return parse_sensor_settings(text) if text else None


def read_index(directory: Path) -> list[IndexRow]:
    try:
        return _read_rows(directory / INDEX_FILE_NAME)
    except UserError as error:
        raise SourceError(_OPTION_ADVICE.sub(_SAVE_ADVICE, str(error))) from error


def _read_rows(path: Path) -> list[IndexRow]:
    # Imported lazily: writing a recording does not need pandas.
    from drivers.tables.table import read_table

    table = read_table(path, as_text=True)
    columns: dict[str, list[str | float | None]] = {}
    for key, field in IndexRow.model_fields.items():
        if not field.is_required() and key not in table:
            continue
        if key in _TEXT_COLUMNS:
            cells = table.get_text(key)
            columns[key] = [(cell.lower() if key == "kind" else cell) or None for cell in cells]
        else:
            values = table.get_numbers(key, strict=True).tolist()
            columns[key] = [None if math.isnan(value) else value for value in values]
    rows: list[IndexRow] = []
    for row_index in range(len(table)):
        try:
            row = IndexRow.model_validate(
                {key: column[row_index] for key, column in columns.items()}
            )
        except ValidationError as error:
            detail = error.errors()[0]
            actual = "empty" if detail["input"] is None else repr(detail["input"])
            raise UserError(
                f"{table.describe_row(row_index)}: {detail['loc'][0]} is {actual}. {detail['msg']}."
            ) from error
        if rows and row.time_s < rows[-1].time_s:
            raise UserError(
                f"{table.describe_row(row_index)}: time_s decreases. Sort the rows by time_s."
            )
        rows.append(row)
    if not rows:
        raise UserError(f"{path} lists no frames. Record again.")
    return rows
