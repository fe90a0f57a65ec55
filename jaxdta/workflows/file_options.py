"""The choices that commands offer about files. The command line imports this before it runs."""

from typing import Literal

Export = Literal["omx", "tntp", "gmns"]
Stamped = Literal["start", "end"]
DateOrder = Literal["dmy", "mdy", "ymd"]
