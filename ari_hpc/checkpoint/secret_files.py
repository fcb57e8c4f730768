"""The one rule for what is a secret. It is applied wherever files enter a run."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from pathspec import GitIgnoreSpec

LARGEST_SECRET = 1024**2  # a larger file is judged by its name alone

_SETTINGS_SUFFIXES = ("json", "yaml", "yml", "toml", "ini", "cfg", "conf", "txt", "csv")
_NAMES = GitIgnoreSpec.from_lines(
    [
        *(".env", ".env[._-]*", ".envrc", "*.env", "secrets/", ".secrets"),
        *(f"secrets.{suffix}" for suffix in _SETTINGS_SUFFIXES),
        *(f"*credentials.{suffix}" for suffix in _SETTINGS_SUFFIXES),
        *("credentials", "client_secret*.json", "service?account*.json", "kaggle.json", ".token"),
        *("*.pem", "*.key", "*.ppk", "*.p12", "*.pfx", "*.jks", "*.keytab", "*.kdbx"),
        *(".ssh/", "id_rsa*", "id_dsa*", "id_ecdsa*", "id_ed25519*", "x509up_u*", "krb5cc_*"),
        *(".netrc", "_netrc", ".pgpass", ".my.cnf", ".pypirc", ".npmrc", ".htpasswd"),
        *(".git-credentials", "**/.git/config", ".vault-token", ".s3cfg", "rclone.conf"),
        *(".aws/", ".azure/", ".gnupg/", ".kube/", ".docker/", "**/huggingface/token"),
        ".*_history",
    ]
)
_PRIVATE_KEY = re.compile(rb"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(\s|\\[rn])")
_TOKEN = re.compile(
    rb"\b(sk-(ant|proj|or)-[\w-]{32,}|sk-[A-Za-z0-9]{48}\b|gh[pos]_\w{36}|github_pat_\w{60}"
    rb"|hf_[A-Za-z]{34}\b|glpat-[\w-]{20})"
)
_TOKEN_MARKS = (b"sk-", b"ghp_", b"gho_", b"ghs_", b"github_pat_", b"hf_", b"glpat-")
_SECRET_VARIABLE = re.compile(r"(?:^|_)(?:TOKEN|KEY|SECRET|PASSWORD|PASS)(?:_|$)", re.IGNORECASE)
# Unlike a placeholder such as `not-needed`, or a path, a real key is long and has digits.
_REAL_KEY = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[^/\s]\S{15,}")


def is_secret_variable(name: str) -> bool:
    return bool(_SECRET_VARIABLE.search(name))


class Secrets:
    def __init__(self, not_secret: Sequence[str] = ()) -> None:
        self._not_secret = GitIgnoreSpec.from_lines(not_secret)
        self._own_keys = [
            os.fsencode(value)
            for name, value in os.environ.items()
            if name.endswith(("_KEY", "_TOKEN")) and _REAL_KEY.fullmatch(value)
        ]

    def is_secret(self, path: str, file: Path) -> bool:
        """`path` is the file's name within its folder. A link is judged by that name alone."""
        if self._not_secret.match_file(path):
            return False
        if _NAMES.match_file(path.lower()):
            return True
        if file.is_symlink() or not file.is_file() or file.stat().st_size > LARGEST_SECRET:
            return False
        with suppress(PermissionError), file.open("rb") as stream:
            start = stream.read(1024)
            return b"\0" not in start and self._is_in(start + stream.read())
        return False

    def _is_in(self, content: bytes) -> bool:
        if _PRIVATE_KEY.search(content) or any(key in content for key in self._own_keys):
            return True
        # The plain search is much faster than the pattern.
        return any(mark in content for mark in _TOKEN_MARKS) and bool(_TOKEN.search(content))
