"""Writes a summary as JSON, as CSV or as a data frame."""

from __future__ import annotations

import abc
import importlib
import io
from typing import Any


class Table(abc.ABC):
    @abc.abstractmethod
    def summary(self, normalize: bool = False, decimals: int = 5) -> list[dict[str, Any]]: ...

    def to_json(self, normalize: bool = False, decimals: int = 5) -> str:
        """`summary` as JSON."""
        import json

        return json.dumps(self.summary(normalize, decimals))

    def to_csv(self, normalize: bool = False, decimals: int = 5) -> str:
        """`summary` as CSV. A spreadsheet takes no class name in it for a formula."""
        import csv
        import json

        def cell(value: Any) -> Any:
            if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")):
                return "'" + value
            return json.dumps(value) if isinstance(value, dict) else value

        rows = self.summary(normalize, decimals)
        text = io.StringIO()
        lines = [row.keys() for row in rows[:1]] + [row.values() for row in rows]
        csv.writer(text, lineterminator="\n").writerows([cell(value) for value in line] for line in lines)
        return text.getvalue()

    def to_df(self, normalize: bool = False, decimals: int = 5) -> Any:
        """`summary` as a Polars data frame, which needs that package. For pandas, use `DataFrame(x.summary())`."""
        return importlib.import_module("polars").DataFrame(self.summary(normalize, decimals))
