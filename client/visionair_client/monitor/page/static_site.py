"""The page as a folder of files, for any web host."""

import io
import time
from pathlib import Path

from visionair_client.monitor.page.content import PageContent
from visionair_client.monitor.page.site import FRONT_PAGE, static_folders
from visionair_client.monitor_files import SITE_PAGE, SITE_PICTURE, SITE_REPORT, SITE_TABLE
from visionair_model.errors import InputError
from visionair_model.storage.database import PASSING_ERRORS
from visionair_model.storage.files import write_atomically

_LEAST_PAUSE_S = 2.0
_MARK = "static/monitor"


class StaticSite:
    def __init__(self, folder: Path, content: PageContent) -> None:
        # Hidden ones, such as .git, are not in the way.
        if folder.is_file() or (any(folder.glob("[!.]*")) and not (folder / _MARK).is_dir()):
            raise InputError(f"{folder}: holds other files; give --static-site a new folder")
        self._folder, self._content = folder, content
        self._due_s = 0.0
        self._is_stale, self._has_page = False, False
        self.problem = ""

    def update(self, *, has_changed: bool, at_once: bool) -> None:
        """Write the files if they are due. Each is replaced whole, so an upload may run anytime."""
        self._is_stale |= has_changed
        if not at_once and not (self._is_stale and time.monotonic() >= self._due_s):
            return
        try:
            self._write()
            self._is_stale, self.problem = False, ""
        except PASSING_ERRORS as error:
            cause = error.strerror if isinstance(error, OSError) else error
            self.problem = f"{self._folder}: cannot be written ({cause})"
        self._due_s = time.monotonic() + _LEAST_PAUSE_S

    def _write(self) -> None:
        content = self._content
        if not self._has_page or not (self._folder / FRONT_PAGE.name).exists():
            self._copy_the_page()
            self._has_page = True
        if jpeg := content.monitor.picture:
            self._put(SITE_PICTURE, jpeg)
        else:
            (self._folder / SITE_PICTURE).unlink(missing_ok=True)
        self._put(SITE_REPORT, content.report.model_dump_json().encode())
        self._put(SITE_PAGE, content.document())
        content.write_csv(table := io.StringIO(), "hour")
        self._put(SITE_TABLE, table.getvalue().encode())

    def _copy_the_page(self) -> None:
        for path, folder in static_folders().items():
            for file in folder.glob("plotly.min.js" if path.endswith("plotly") else "*.*"):
                self._put(f"{path}/{file.name}", file.read_bytes())
        self._put(FRONT_PAGE.name, FRONT_PAGE.read_bytes())

    def _put(self, name: str, content: bytes) -> None:
        """Write a file unless it is unchanged, so that it is not uploaded again."""
        path = self._folder / name
        if not path.exists() or path.read_bytes() != content:
            write_atomically(path, content)
