"""Storage of the Tushare token. It is not a setting, so it reaches no config, log or run directory."""

import os
from pathlib import Path

from stocktui.engine.core.errors import InputError
from stocktui.engine.core.paths import get_config_directory, write_atomically

TOKEN_INSTRUCTIONS = "Get a free one at https://tushare.pro, then run `stocktui token` or set TUSHARE_TOKEN."


class TokenRequiredError(InputError):
    """A download needs a Tushare token, and the token is missing or was rejected."""


def _get_token_path() -> Path:
    return get_config_directory() / "tushare-token"


def save_token(token: str) -> None:
    token = token.strip()
    if not token or not token.isascii() or not token.isprintable() or " " in token:
        raise InputError(
            "That is not a token: a token is ASCII text without spaces. "
            "Copy it from your profile at https://tushare.pro."
        )
    write_atomically(_get_token_path(), token, mode=0o600)


def delete_token() -> None:
    _get_token_path().unlink(missing_ok=True)


def locate_token() -> tuple[str, str] | None:
    """Return the token and the environment variable or file that has it, or None if there is no token."""
    for name in ("TUSHARE_TOKEN", "TS_TOKEN"):
        if token := os.environ.get(name, "").strip():
            return token, name
    # The SDK's file has a header line above the token.
    for path, header_line_count in ((_get_token_path(), 0), (Path.home() / "tk.csv", 1)):
        try:
            return path.read_text("utf-8", errors="replace").split()[header_line_count], str(path)
        except OSError, IndexError:
            continue
    return None
