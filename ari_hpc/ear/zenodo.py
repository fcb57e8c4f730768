"""Uploads a bundle to a new draft on Zenodo. Publishing the draft is left to its owner."""

import hashlib
import html
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import httpx2

from ari_hpc.errors import AriError, BadInput
from ari_hpc.text import one_line


def deposit(file: Path, site: str, title: str, digest: str, authors: Sequence[str]) -> str:
    """Returns the draft's page."""
    if not (token := os.environ.get("ZENODO_TOKEN")):
        raise BadInput(
            "Zenodo needs a token.",
            "Make one with the scope deposit:write, and export ZENODO_TOKEN.",
        )
    depositions = f"{site.rstrip('/')}/api/deposit/depositions"
    with httpx2.Client(headers={"Authorization": f"Bearer {token}"}, timeout=300) as client:
        draft = _call(client, "POST", depositions, json={})
        bucket, page = draft["links"]["bucket"], draft["links"]["html"]
        if httpx2.URL(bucket).copy_with(raw_path=b"/") != httpx2.URL(site).copy_with(raw_path=b"/"):
            raise AriError(f"{site} wants the file, and so your token, sent to {bucket}.")
        with file.open("rb") as stream:
            checksum = hashlib.file_digest(stream, "md5").hexdigest()
            stream.seek(0)
            stored = _call(client, "PUT", f"{bucket}/{file.name}", content=stream)
        if stored.get("checksum") != f"md5:{checksum}":
            raise AriError(
                f"The upload to {page} was damaged.", "Delete that draft, and try again."
            )
        if authors:  # Zenodo takes no metadata without them
            metadata = {
                "title": title,
                "upload_type": "software",
                "description": html.escape(
                    f"The artifact of “{title}”. The sha256 of its manifest.lock is {digest}."
                ),
                "creators": [{"name": name} for name in authors],
                "access_right": "closed",
            }
            _call(client, "PUT", f"{depositions}/{draft['id']}", json={"metadata": metadata})
    return str(page)


def _call(client: httpx2.Client, method: str, url: str, **body: Any) -> Any:
    try:
        response = client.request(method, url, **body)
        if response.is_success:
            return response.json()
    except (httpx2.HTTPError, ValueError) as error:
        raise AriError(f"Zenodo cannot be reached at {url}: {error}") from None
    fix = "Check ZENODO_TOKEN and its scope." * (response.status_code in (401, 403))
    raise AriError(f"Zenodo answered {response.status_code}: {one_line(response.text, 300)}", fix)
