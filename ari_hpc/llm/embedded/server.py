"""llama.cpp's server as a process of its own: `python -m ari_hpc.llm.embedded.server GGUF`.

It prints its address, and ends when its stdin does. HOST and PORT may follow the file.
"""

import os
import sys

import xllamacpp

from ari_hpc.resources import CONFIG

CONTEXT_TOKENS = 8192
LONGEST_REPLY = 700  # a small model can go on for ever
MAX_THREADS = 16


def main() -> None:
    options = xllamacpp.CommonParams()
    options.model.path, *address = sys.argv[1:]
    host, port = address or ("127.0.0.1", "0")
    options.hostnames, options.port = [host], int(port)
    options.api_keys = [os.environ["OPENAI_API_KEY"]]  # others on a login node can reach loopback
    threads = min(len(os.sched_getaffinity(0)), MAX_THREADS)
    options.cpuparams.n_threads = options.cpuparams_batch.n_threads = threads
    options.n_ctx, options.n_predict, options.n_parallel = CONTEXT_TOKENS, LONGEST_REPLY, 1
    options.cache_ram_mib = 2048
    options.use_jinja, options.offline, options.ui = True, True, False
    options.chat_template = (CONFIG / "embedded_chat_template.jinja").read_text()
    server = xllamacpp.Server(options)
    print(server.listening_address, flush=True)
    sys.stdin.read()
    os._exit(0)  # an orderly stop would first finish the reply under way


if __name__ == "__main__":
    main()
