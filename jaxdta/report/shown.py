"""The base of results that show themselves in a notebook."""


class Shown:
    """For a value with a `summary` and tables as its attributes."""

    def _repr_html_(self) -> str:
        # Imported here, so that a command which draws nothing does not pay for the plots.
        from jaxdta.report.notebook import show

        return show(self)
