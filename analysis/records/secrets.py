"""Which values are secrets, and so stay out of every row, report, label and name."""

import functools
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

# This stands where a secret, or the secret part of a value, would be.
CONCEALED = "<secret>"

_ACCOUNT = (
    "db|database|sql|mysql|pg|postgres|redis|mongo|rabbit(mq)?|ldap|smtp|e?mail|ftp|ssh|proxy"
    "|https?|user|admin|root|login|auth|account|registry|docker"
)
_PASSWORD = re.compile(
    rf"(^|_)(pass(word|wd|phrase)|({_ACCOUNT})_pass|pwd|secrets?|credentials?)$"
    r"|passwords?$|secret_\w*key$"
)
# Any other pass, such as a filter's or a compiler's, is a password only if it is not a plain word.
_ANY_PASS, _PLAIN = re.compile(r"_pass$"), re.compile(r"[a-z_-]*\d?[a-z_-]*|[A-Z_]*|[\d.e+-]*")
_TOKEN = re.compile(r"(^|_)(token|(api|auth|access)token|jwt|cookie|pat|auth|authorization)$")
# A language model has tokens of its own.
_OF_A_VOCABULARY = re.compile(
    r"(^|_)(bos|eos|eot|pad|unk|mask|sep|cls|class|stop|start|end|special|image|first|last|next|per)"
    r"_token$"
)
_KEY = re.compile(
    r"(api|access|private|auth|license|account|app|client|signing|encryption)_?keys?$"
)
# Any other key, such as a PRNG's or a dictionary's, is a secret only if it looks like one.
_ANY_KEY, _RANDOM = (
    re.compile(r"(^|_)key$"),
    re.compile(r"(?=.*\d)(?=.*[A-Za-z])[A-Za-z0-9+/=-]{20,}"),
)
_SECRET_PART = re.compile(
    # A URL's user with a password, or a token in the place of its user. A port is no password.
    r"(?<=://)(?:[^/\s:@]*:(?!\d+/)\S+|[^/\s:@]{20,})(?=@)"
    r"|(?i:(?<=token=)|(?<=password=)|(?<=pwd=)|(?<=secret=)|(?<=api[_-]key=)|(?<=apikey=)"
    r"|(?<=[?&]key=)|(?<=[?&]sig=)|(?<=ignature=))[^&;\s]+"
    r"|\b(?:hf_|gh[pousr]_|github_pat_|glpat-|sk-|xox[abp]-|AKIA)(?=[\w-]*[A-Z])[\w-]{16,}"
)
# A wider net, for variables that can be left out at no cost to the job.
SUSPICIOUS_NAME = re.compile(
    r"SECRET|PASSW|CREDENTIAL|(TOKEN|KEY|AUTH|COOKIE|CERT|JWT)(_|$)|(^|_)(PASS|PWD|PAT)(_|$)",
    re.IGNORECASE,
)
_SETTING = re.compile(r"-?\d{1,6}(\.\d*)?|true|false|yes|no|on|off|none|", re.IGNORECASE)
# A shorter secret would be found inside ordinary words, and one that is shorter still is one.
SHORTEST_PART, _SHORTEST_WORD = 8, 4


@functools.lru_cache(4096)
def is_secret(name: str, value: str) -> bool:
    """Say whether the name of an option or a variable shows that all of this value is a secret."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|\W", "_", name).lower()
    if _PASSWORD.search(words) and name != "PWD":
        return value.lower() not in ("", "true", "false")
    if _SETTING.fullmatch(value):
        return False
    if _ANY_PASS.search(words):
        return not _PLAIN.fullmatch(value)
    if _TOKEN.search(words):
        return not _OF_A_VOCABULARY.search(words)
    return bool(_KEY.search(words) or (_ANY_KEY.search(words) and _RANDOM.fullmatch(value)))


def could_be_secret(name: str, value: str) -> bool:
    """Say whether a variable must stay out of every file that we write, even as a hash."""
    is_suspicious = SUSPICIOUS_NAME.search(name) and not _SETTING.fullmatch(value)
    return bool(is_suspicious or is_secret(name, value) or _SECRET_PART.search(value))


def secrets_of(environment: Mapping[str, str]) -> list[str]:
    """Return the values of the variables that are secrets, the longest first."""
    found = {
        value
        for name, value in environment.items()
        if len(value) >= _SHORTEST_WORD and is_secret(name, value)
    }
    return sorted(found, key=len, reverse=True)


def without_secrets(text: str, secrets: Sequence[str]) -> str:
    """Conceal these secrets in a text."""
    for secret in secrets:
        if len(secret) >= SHORTEST_PART or secret == text:
            text = text.replace(secret, CONCEALED)
        elif len(secret) >= _SHORTEST_WORD and secret in text:
            text = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", CONCEALED, text)
    return text


def conceal(
    value: Any,
    place: str,
    secrets: Sequence[str],
    note: Callable[[str, str, Any], None] = lambda *found: None,
) -> Any:
    """Conceal what is secret in an option, whose `place` is a name such as `kernel.hub.token`.

    `note` gets the place, the concealed text and the real value of each part that is changed.
    """
    if isinstance(value, dict):
        return {
            name: conceal(each, f"{place}.{name}", secrets, note) for name, each in value.items()
        }
    if isinstance(value, list):
        return [conceal(each, f"{place}.{n}", secrets, note) for n, each in enumerate(value)]
    if type(value) not in (str, int):
        return value
    *outer, name = (part for part in place.split(".") if not part.isdecimal())
    if is_secret(name, str(value)) or any(_PASSWORD.search(each.lower()) for each in outer):
        concealed = CONCEALED
    elif isinstance(value, str):
        concealed = _SECRET_PART.sub(CONCEALED, without_secrets(value, secrets))
    else:
        return value
    if concealed != value:
        note(place, concealed, value)
    return concealed
