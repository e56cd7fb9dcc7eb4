import gzip

import pytest

USER_AGENT = "Mozilla/5.0 (X11; Linux x86_64; rv:120.0) Gecko/20100101 Firefox/120.0"


@pytest.fixture(scope="session")
def format_line():
    """A Combined line, with any part replaced."""

    def build(path="/news/a", at="10:00:00", client="192.0.2.1", status=200, agent=USER_AGENT, **parts):
        request = parts.get("request", f"{parts.get('method', 'GET')} {path} HTTP/1.1")
        time = parts.get("time", f"01/Mar/2024:{at} +0000")
        return f'{client} - {parts.get("user", "-")} [{time}] "{request}" {status} 5 "-" "{agent}"'

    return build


@pytest.fixture(scope="session")
def write_file(tmp_path_factory):
    """Write lines, or bytes, to a file in a new directory."""

    def build(content, name="access.log", directory=None):
        data = content if isinstance(content, bytes) else "".join(f"{text}\n" for text in content).encode()
        path = (directory or tmp_path_factory.mktemp("logs")) / name
        path.write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
        return path

    return build
