"""Printing where the output's encoding lacks a symbol, as Windows-1252 lacks − and θ."""

import codecs
import io
import sys

_HANDLER = "conjugacy.spell_out"
_SPELLINGS = str.maketrans(
    {
        "−": "-",
        "–": "-",
        "±": "+/-",
        "×": "x",
        "≤": "<=",
        "≥": ">=",
        "≈": "~",
        "→": "->",
        "∞": "inf",
        "√": "sqrt",
        "²": "^2",
        "…": "...",
        "α": "alpha",
        "β": "beta",
        "θ": "theta",
        "λ": "lambda",
        "μ": "mu",
        "σ": "sigma",
        "τ": "tau",
        "χ": "chi",
    }
)


def _spell_out(error: UnicodeError) -> tuple[str, int]:
    """Other characters become escapes, so that two names in another script still differ."""
    if not isinstance(error, UnicodeEncodeError):
        raise error
    spelled = error.object[error.start : error.end].translate(_SPELLINGS)
    return spelled.encode("ascii", "backslashreplace").decode(), error.end


codecs.register_error(_HANDLER, _spell_out)


def as_printed(text: str, encoding: str) -> str:
    return text.encode(encoding, _HANDLER).decode(encoding)


def spell_out_missing_symbols() -> None:
    """From now on, for all that is written to standard output and standard error."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # a notebook's streams take any text
            stream.reconfigure(errors=_HANDLER)
