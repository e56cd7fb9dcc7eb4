"""Download, validation and caching of a public data set."""

import os
import sys
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

lazy import pooch

from workbench._utils.files import write_atomically


class DataUnavailable(ValueError):
    """A real data set is not in the cache and cannot be downloaded, or its cached file is corrupt."""


@dataclass(frozen=True)
class PublicFile[T]:
    """A published file. Mirrors differ in their bytes, so the parsed data's size is validated, not a hash.

    `get_size` returns the numbers of users, views and categories, which must equal `expected_size`.
    """

    name: str
    url: str
    parse: Callable[[Path], T]
    get_size: Callable[[T], tuple[int, int, int]]
    expected_size: tuple[int, int, int]

    def load(self) -> T:
        """Return the parsed file from `WORKBENCH_DATA` or the user's cache, downloading it if necessary."""
        directory = os.environ.get("WORKBENCH_DATA") or pooch.os_cache("webusage-workbench")
        path = Path(directory, self.name).expanduser()
        extraction = f" extract {self.name} from it," if self.url.endswith(".zip") else ""
        instructions = (
            f"Download {self.url},{extraction} and save it in {path.parent} (or set WORKBENCH_DATA)."
        )
        if path.exists():
            try:
                return self._parse_and_validate(path)
            except ValueError as error:
                raise DataUnavailable(f"{path} is corrupt: {error} Delete it. {instructions}") from error
        if os.environ.get("WORKBENCH_OFFLINE") == "1":
            raise DataUnavailable(f"{self.name} is not cached and WORKBENCH_OFFLINE is set. {instructions}")
        try:
            with write_atomically(path) as temporary_path:
                self._download_to(temporary_path)
                return self._parse_and_validate(temporary_path)
        except (OSError, ValueError, KeyError, zipfile.BadZipFile) as error:
            raise DataUnavailable(
                f"{self.name} could not be downloaded ({type(error).__name__}). {instructions}"
            ) from error

    def _download_to(self, path: Path) -> None:
        print(f"Downloading {self.name} to the cache.", file=sys.stderr)
        pooch.HTTPDownloader(progressbar=True, timeout=(10, 30), chunk_size=2**16)(self.url, str(path), None)
        if self.url.endswith(".zip"):
            with zipfile.ZipFile(path) as archive:
                content = archive.read(self.name)
            path.write_bytes(content)

    def _parse_and_validate(self, path: Path) -> T:
        data = self.parse(path)
        size = self.get_size(data)
        if size != self.expected_size:
            raise ValueError(f"(users, views, categories) must be {self.expected_size}; got {size}.")
        return data
