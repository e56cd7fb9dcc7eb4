import io
import zipfile
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest
import requests

from workbench.datasets import DataUnavailable
from workbench.datasets.real import MSNBC, MSWEB

SEQUENCES = b"% Different categories found in input file:\n\nnews tech\n\n% Sequences:\n\n1 2 2\n2\n"


def build_zip(content, name="tiny.seq"):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(name, content)
    return buffer.getvalue()


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A loopback HTTP server that responds with `.body`. The cache directory is empty."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.request_count += 1
            self.send_response(server.status)
            self.send_header("Content-Length", str(len(server.body) + server.missing_bytes))
            self.end_headers()
            self.wfile.write(server.body)

        def log_message(self, *_):
            pass

    monkeypatch.setenv("WORKBENCH_DATA", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("WORKBENCH_OFFLINE")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.body = build_zip(SEQUENCES)
        server.status = 200
        server.missing_bytes = 0
        server.request_count = 0
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.file = replace(MSNBC, name="tiny.seq", url=f"{server.url}/tiny.zip", expected_size=(2, 4, 2))
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_load_downloads_once_and_shows_progress(server, tmp_path, capsys):
    assert (
        server.file.load().to_lists() == server.file.load().to_lists() == [["news", "tech", "tech"], ["tech"]]
    )
    assert server.request_count == 1 and [path.name for path in tmp_path.iterdir()] == ["tiny.seq"]
    assert "100%" in capsys.readouterr().err


@pytest.mark.parametrize(
    "response",
    [
        {"status": 404},
        {"missing_bytes": 50},
        {"body": b"<html>Sign in</html>"},
        {"body": build_zip(SEQUENCES[:-2])},
        {"body": build_zip(SEQUENCES, "another.seq")},
    ],
)
def test_failed_download_is_not_cached(server, tmp_path, response):
    vars(server).update(response)
    with pytest.raises(DataUnavailable, match="could not be downloaded"):
        server.file.load()
    assert not list(tmp_path.iterdir())


def test_interrupted_download_is_not_cached_and_can_be_retried(server, tmp_path, monkeypatch):
    def interrupt_download(*_, **__):
        yield b"PK"
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(requests.Response, "iter_content", interrupt_download)
        server.file.load()
    assert not list(tmp_path.iterdir())
    assert len(server.file.load()) == 2


def test_offline_load_sends_no_request_and_reports_corrupt_file(server, tmp_path, monkeypatch):
    monkeypatch.setenv("WORKBENCH_OFFLINE", "1")
    with pytest.raises(DataUnavailable, match=r"extract tiny\.seq from it"):
        server.file.load()
    (tmp_path / "tiny.seq").write_bytes(SEQUENCES[:-2])
    with pytest.raises(DataUnavailable, match="corrupt"):
        server.file.load()
    assert server.request_count == 0


def test_real_files_pass_validation_in_published_packaging(server, shared):
    server.body = build_zip(shared(f"data/{MSNBC.name}").read_bytes(), MSNBC.name)
    assert len(replace(MSNBC, url=f"{server.url}/msnbc.zip").load()) == 989_818
    server.body = shared(f"data/{MSWEB.name}").read_bytes()
    assert len(replace(MSWEB, url=f"{server.url}/msweb.data").load()) == 32_711
