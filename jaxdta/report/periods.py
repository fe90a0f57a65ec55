"""Pick one period's rows from a result table."""

import pandas as pd

from jaxdta.errors import InputError, name_some


def periods_of(table: pd.DataFrame) -> list[str]:
    return [str(name) for name in table["period"].dropna().unique()] if "period" in table else []


def rows_of(table: pd.DataFrame, period: str | None) -> pd.DataFrame:
    """The rows of `period`, and those of no period, which hold for all."""
    if period is None or "period" not in table:
        return table
    return table[table["period"].isna() | (table["period"].astype(str) == str(period))]


def one_period(table: pd.DataFrame, period: str | None) -> pd.DataFrame:
    """The same for a plot, whose caller must choose if there are several periods."""
    periods = periods_of(table)
    if period is None and len(periods) > 1:
        raise InputError(f"There are several periods: {name_some(periods)}. Choose one by period=.")
    if period is not None and str(period) not in periods:
        known = name_some(periods) or "none"
        raise InputError(f"The table has no rows for period {period}. Its periods: {known}.")
    return rows_of(table, period)
