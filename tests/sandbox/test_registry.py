"""A `docker://` image, from a registry on loopback."""

import gzip
import hashlib
import io
import json
import platform
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.images import make_folder_image

OCI = "application/vnd.oci.image"


def digest(content):
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


@pytest.fixture
def registry(tmp_path):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        tar.add(make_folder_image(tmp_path / "tiny"), ".")
    layers = {"type": "layers", "diff_ids": [digest(archive.getvalue())]}
    layer = gzip.compress(archive.getvalue())
    architecture = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
    config = json.dumps(
        {"architecture": architecture, "os": "linux", "rootfs": layers, "config": {}}
    ).encode()

    def described(kind, content):
        return {"mediaType": f"{OCI}.{kind}", "digest": digest(content), "size": len(content)}

    parts = {
        "config": described("config.v1+json", config),
        "layers": [described("layer.v1.tar+gzip", layer)],
    }
    manifest = json.dumps(
        {"schemaVersion": 2, "mediaType": f"{OCI}.manifest.v1+json", **parts}
    ).encode()
    contents = {
        "": b"{}",
        "1": manifest,
        **{digest(each): each for each in (manifest, config, layer)},
    }

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            content = contents.get(self.path.rpartition("/")[2])
            server.layer_pulls += content is layer
            self.send_response(200 if content else 404)
            self.send_header("Content-Type", f"{OCI}.manifest.v1+json")
            self.send_header("Content-Length", str(len(content or b"")))
            self.send_header("Docker-Content-Digest", digest(content or b""))
            self.end_headers()
            self.wfile.write(content if content and self.command == "GET" else b"")

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.layer_pulls = 0
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_an_image_is_pulled_once_for_all_tasks_and_kept_in_the_workspace(lab, registry):
    lab.env["APPTAINER_NO_HTTPS"] = lab.env["APPTAINER_NOHTTPS"] = "true"
    name = f"docker://127.0.0.1:{registry.server_port}/tiny"
    lab.model.script = lambda n: [f"ls /etc/tiny-image && echo {n} >value.txt"]
    lab.run(5, 4, sandbox__image=f"{name}:1")
    assert [report["status"] for report in lab.reports()] == ["success"] * 5
    assert lab.call("image", "pull", f"{name}:1").stdout.startswith(f"{lab.path}/images/")
    assert registry.layer_pulls == 1
    assert any((lab.path / "images/.cache").iterdir())
    assert "No image came of" in lab.run(1, sandbox__image=f"{name}:2", code=2).stderr
