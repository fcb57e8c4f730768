"""Fetches the small model if need be, and serves it for a while."""

import os
import secrets
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from ari_hpc.errors import AriError, BadInput
from ari_hpc.resources import user_cache
from ari_hpc.text import log_tail
from ari_scheduler.commands import python_command

REPOSITORY = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
NAME = REPOSITORY.partition("/")[2]


@contextmanager
def serving(gguf: Path | None, say: Callable[[str], None]) -> Iterator[dict[str, str]]:
    """Yields the variables that lead to the server."""
    weights = embedded_weights(gguf, say)
    key = secrets.token_urlsafe()
    log = user_cache() / "embedded-model.log"
    with (
        log.open("w") as errors,
        subprocess.Popen(
            [*python_command("ari_hpc.llm.embedded.server"), weights],
            env={**os.environ, "OPENAI_API_KEY": key},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            text=True,
            start_new_session=True,
        ) as server,
    ):
        lines = (line.strip() for line in server.stdout or ())
        address = next((line for line in lines if line.startswith("http")), None)
        if address is None:
            raise AriError(f"llama.cpp could not serve {weights}:", log_tail(log))
        yield {"OPENAI_BASE_URL": f"{address}/v1", "OPENAI_API_KEY": key, "ARI_MODEL": weights.stem}


def embedded_weights(gguf: Path | None, say: Callable[[str], None]) -> Path:
    if not all(map(find_spec, ("xllamacpp", "gguf", "huggingface_hub"))):
        fix = "In a checkout, run `pip install '.[embedded]'`."
        raise BadInput("The embedded model is not installed.", fix)
    if gguf:
        return gguf
    weights = user_cache() / f"{NAME}.gguf"
    if not weights.exists():
        from ari_hpc.llm.embedded.weights import download_as_gguf

        say(f"Fetching {REPOSITORY} (3.4 GB) and converting it, this once.")
        draft = weights.with_suffix(f".{os.getpid()}.partial")
        try:
            download_as_gguf(REPOSITORY, draft)
            draft.rename(weights)
        except OSError as error:
            raise AriError(
                f"Cannot fetch {REPOSITORY}: {error}", "Check the network, or pass `--gguf FILE`."
            ) from None
        finally:
            draft.unlink(missing_ok=True)
    return weights
