"""Which of a user's columns are wanted, and how their names are matched."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from lookalike.errors import InputError

DateOrder = Literal["dmy", "mdy"]
_SETTINGS = {"user_id": "user", "campaign_id": "campaign", "ts": "time"}


class MissingColumn(InputError):
    """A file lacks a column that the config names."""


@dataclass(frozen=True)
class Layout:
    """Maps output names to the user's column names. The time column comes out as `ts`."""

    text: dict[str, str] = field(default_factory=dict)
    time: str | None = None
    numbers: dict[str, str] = field(default_factory=dict)
    optional: frozenset[str] = frozenset()
    """Outputs that are NULL where a file lacks the column."""
    timezone: str = "UTC"
    date_order: DateOrder | None = None
    setting: str = "input"
    """The table's section in the config, for messages."""
    tidied_later: bool = False
    """Leaves the text of typed files as it is, for a reader that passes it through `tidying.tidied`."""

    @property
    def columns(self) -> dict[str, str]:
        return {**self.text, **({"ts": self.time} if self.time else {}), **self.numbers}

    def setting_of(self, output: str) -> str:
        key = "features" if re.fullmatch(r"f(eature)?_?\d+", output) else _SETTINGS.get(output, output)
        return f"{self.setting}.{key}"

    def locate(self, names: Sequence[str], source: str) -> dict[str, int]:
        """The position in `names` of each output's column. Absent optional ones are left out."""
        positions = {}
        for output, column in self.columns.items():
            exact = [index for index, name in enumerate(names) if name == column]
            found = exact or [index for index, name in enumerate(names) if fold(name) == fold(column)]
            if len(found) > 1:
                raise InputError(f"{source} has {len(found)} columns named {column!r}. Rename all but one.")
            if found:
                positions[output] = found[0]
            elif output not in self.optional:
                listed = ", ".join(repr(name[:60]) for name in names[:40]) or "none"
                raise MissingColumn(
                    f"{source} has no column {column!r}. Its columns are: {listed}. "
                    f"Set {self.setting_of(output)} to one of them, or add a header that names it."
                )
        return positions


def fold(name: str) -> str:
    """A column name without letter case, padding or word breaks: `User ID` matches `user_id`."""
    return re.sub(r"[\s_\-\ufeff]+", "", unicodedata.normalize("NFKC", name).casefold())
