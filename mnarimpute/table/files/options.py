"""The options of `read_table`, as each step of the reading sees them."""

from dataclasses import dataclass, field

from mnarimpute.errors import SettingError, require_choice, require_count


@dataclass(frozen=True, slots=True)
class ReadOptions:
    """What the caller asked for, and the notes gathered while carrying it out."""

    sheet: str | int | None
    separator: str | None
    decimal: str | None
    encoding: str | None
    header_row: int | None
    blank_rows: str | None
    skip_rows: list[int]
    keep_rows: list[int]
    missing: list[tuple[str | None, str]]  # a column, or None for all, and a code
    text: list[str]
    items: list[str]
    covariates: list[str]
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        require_choice("decimal", self.decimal, (None, ".", ","))
        require_choice("blank_rows", self.blank_rows, (None, "skip", "keep"))
        if self.header_row is not None:
            require_count("header_row", self.header_row, 1, 2**31)
        for name, rows in (("skip_rows", self.skip_rows), ("keep_rows", self.keep_rows)):
            for row in rows:
                require_count(f"Each of {name}", row, 1, 2**31)
        mark = self.separator
        if mark is not None and (len(mark) != 1 or not mark.isascii() or mark in '"\r\n\0'):
            raise SettingError(f"separator must be one character, or 'tab'; got {mark!r}.")
