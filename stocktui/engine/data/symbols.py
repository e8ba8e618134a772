"""Parsing, normalization and classification of ticker symbols."""

import re
from functools import lru_cache

# A source with one of these suffixes is a file name, never a symbol.
DATA_FILE_SUFFIXES = (
    ".csv", ".tsv", ".txt", ".dat", ".prn", ".gz", ".bz2", ".xz", ".zst", ".zip",
    ".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".parquet", ".pq",
)  # fmt: skip

_EXCHANGE_ALIASES = {"SH": "SH", "SS": "SH", "SHA": "SH", "SSE": "SH", "SHSE": "SH", "XSHG": "SH"}
_EXCHANGE_ALIASES |= {"SZ": "SZ", "SHE": "SZ", "SZSE": "SZ", "XSHE": "SZ", "BJ": "BJ", "BJSE": "BJ"}
_MAINLAND_SYMBOL = re.compile(r"(?:([A-Z]{2,4})[.:#_ -]?)?([0-9]{6})(?:[._ -]?([A-Z]{2,4}))?")
_CODE_PREFIXES_BY_EXCHANGE = {
    "SH": r"6|5|900",
    "SZ": r"00[0-3]|30[0-2]|399|20[01]|1[568]",
    "BJ": r"43|8[378]|899|92",
}
_MAX_TITLE_LENGTH = 1000
# China Securities Index codes belong to no exchange, and some start with a letter: H30269.CSI.
_CSI_CODE = r"[0-9A-Z][0-9]{5}\.CSI"
_INDEX_PATTERNS = (
    # Mainland exchanges, including TongDaXin's sector indices and its code for the Shanghai Composite.
    r"(000|880|881|999)\d{3}\.SH|(399|98\d)\d{3}\.SZ|899\d{3}\.BJ",
    # Index publishers: China Securities Index, CNI and Shenwan.
    rf"{_CSI_CODE}|\d{{6}}\.CNI|8\d{{5}}\.SI",
    # Vendor notations: ^GSPC (Yahoo, Stooq), .SPX (Refinitiv), $SPX, GSPC.INDX and SPX Index (Bloomberg).
    r"[\^.$][A-Z0-9].*|.+\.INDX|.+[ _]INDEX",
    # Names that files and the demo use. DAX and DJIA are omitted, because they are also tickers of funds.
    r"S&?P[ _]?500|SPX|GSPC|NASDAQ([ _]?100)?|NDX|IXIC|DJI|(CSI|HS|ZZ)[ _]?(300|500|800|1000|2000)",
    r"(HSI|HSCEI|HSTECH)(\.HK|\.HI)?|TWII|TAIEX|N225|NIKKEI([ _]?225)?|TOPIX|KS11|KOSPI([ _]?200)?|KOSDAQ",
    r"NSEI|NIFTY([ _]?50)?|BSESN|SENSEX|FTSE([ _]?(100|250))?|GDAXI|DAX[ _]?[34]0|FCHI|CAC[ _]?40",
)


@lru_cache
def parse_mainland_symbol(text: str) -> str | None:
    """Return `601318.SH` for `601318`, `sh601318` or `601318.XSHG`, and None for a non-mainland symbol."""
    text = text.strip().upper()
    if re.fullmatch(_CSI_CODE, text):
        return text
    match = _MAINLAND_SYMBOL.fullmatch(text)
    if not match:
        return None
    code, exchange_alias = match[2], match[1] or match[3]
    if exchange_alias:
        exchange = _EXCHANGE_ALIASES.get(exchange_alias)
    else:
        exchange = next(
            (name for name, prefix in _CODE_PREFIXES_BY_EXCHANGE.items() if re.match(prefix, code)), None
        )
    return f"{code}.{exchange}" if exchange else None


@lru_cache
def is_index(symbol: str) -> bool:
    """Return whether `symbol`, in any spelling, names an index. A bare 000001 is the Shenzhen stock."""
    normalized = parse_mainland_symbol(symbol) or symbol.strip().upper()
    return bool(re.fullmatch("|".join(_INDEX_PATTERNS), normalized))


def is_fund(symbol: str) -> bool:
    return bool(re.fullmatch(r"5\d{5}\.SH|1[568]\d{4}\.SZ", symbol))


def is_simulated(symbol: str) -> bool:
    return bool(re.fullmatch(r"SIM\d+", symbol))


def parse_symbol(text: str) -> str | None:
    """Return `text` as a mainland code or a ticker such as `AAPL`, `BTC-USD` or `^GSPC`, or else None."""
    is_ticker = re.fullmatch(r"(?=.*[A-Z])\^?[A-Z0-9&]{1,12}([.=-][A-Z]{1,4}){0,2}", text)
    return parse_mainland_symbol(text) or (
        text if is_ticker and not text.lower().endswith(DATA_FILE_SUFFIXES) else None
    )


def normalize_symbol(text: str) -> str:
    """Return the canonical form of a mainland symbol. A bare code may be foreign, and is unchanged."""
    return text if text.isdigit() else parse_mainland_symbol(text) or text


def extract_symbol(text: str) -> tuple[str, str]:
    """Return the mainland code in a title or file name and the Chinese name after it, or empty strings."""
    pattern = r"(?<![A-Za-z0-9])((?:S[HZ]|BJ)[.#_]?)?(\d{6})(\.(?:S[HZS]|BJ|CSI|XSH[GE]))?(?![A-Za-z0-9])"
    for match in re.finditer(pattern, text[:_MAX_TITLE_LENGTH], re.IGNORECASE):
        # A bare 201812 is more likely a month.
        if (match[1] or match[3] or match[2][0] in "036") and parse_mainland_symbol(match[0]):
            name = re.match(r"[ _]+(\*?[A-Z]{0,3}[一-鿿]\w*)", text[match.end() :])
            return normalize_symbol(match[0]), name[1] if name else ""
    return "", ""


def get_symbol_key(symbol: str) -> str:
    """Return a key that is equal for all spellings of one symbol, such as `651`, `000651`, `000651.SZ`."""
    return parse_mainland_symbol(symbol.zfill(6)) or symbol.upper()
