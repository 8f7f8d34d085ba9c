"""Builds the phone app as static files, which work in any folder of any web host."""

import hashlib
import json
import shutil
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from fastapi import APIRouter

from visionair_client.page.routes import device_routes
from visionair_client.page.site import device_tabs
from visionair_model.errors import InputError
from visionair_phone.packages import archive_of, compile_python, files_in, third_party_folder
from visionair_web.site import Tab, front_page, static_folders

_HERE = Path(__file__).parent
_SERVICE_WORKER = "service-worker.js"
# By package, the modules and folders that a phone runs.
_PYTHON = {
    "visionair_client": "* estimating features federation health library page training views",
    "visionair_data": "* bulletin live photos readings",
    "visionair_model": "* estimator model protocol storage",
    "visionair_phone": "__init__.py routes.py browser",
    "visionair_web": "__init__.py api.py",
}
_PHONE_ICON = "M7 3h10v18H7zM11 18h2"
_HEAD = """<meta http-equiv="Content-Security-Policy" content="default-src 'self'; \
style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; base-uri 'none'; form-action 'none'">
<meta name="referrer" content="no-referrer">
<meta name="theme-color" content="#0a6c94">
<link rel="manifest" href="manifest.json">
<link rel="apple-touch-icon" href="icon.png">
<script type="module" src="start.js"></script>"""
# The service worker sets these, since hosts guess some of them wrongly.
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_TYPES |= {".mjs": "text/javascript", ".wasm": "application/wasm", ".json": "application/json"}
_TYPES |= {".svg": "image/svg+xml", ".png": "image/png", ".txt": "text/plain; charset=utf-8"}


def build(out: Path, say: Callable[[str], None]) -> str:
    """Build the app in a new folder or over an earlier build, and return its fingerprint."""
    if out.exists() and any(out.iterdir()) and not (out / "visionair.bin").exists():
        raise InputError(f"{out}: already holds other files; choose a new folder")
    third_party = third_party_folder(say)
    with TemporaryDirectory() as scratch:
        site = Path(shutil.copytree(third_party / "site", Path(scratch, "site")))
        (site / "visionair.bin").write_bytes(_own_python(Path(scratch, "python"), third_party))
        shutil.copytree(_HERE / "app", site, dirs_exist_ok=True)
        tabs = device_tabs(device_routes(Path(scratch)))
        tabs.append(Tab("phone", "This phone", _HERE / "static/phone.js", APIRouter(), _PHONE_ICON))
        for folder, address in static_folders(tabs).items():
            shutil.copytree(folder, site / address)
        (page := site / "index.html").write_text(front_page("", tabs, _HEAD, corner=""), "utf-8")
        version = hashlib.sha256(json.dumps(_files(site)).encode()).hexdigest()[:16]
        marked = page.read_text("utf-8").replace("<html ", f'<html data-version="{version}" ', 1)
        page.write_text(marked, "utf-8")
        files = {name: one for name, one in _files(site).items() if name != _SERVICE_WORKER}
        listed = f'const VERSION = "{version}";\nconst FILES = {json.dumps(files, indent=1)};\n'
        (worker := site / _SERVICE_WORKER).write_bytes(listed.encode() + worker.read_bytes())
        shutil.copytree(site, out, dirs_exist_ok=True)
    return version


def _own_python(folder: Path, third_party: Path) -> bytes:
    for package, parts in _PYTHON.items():
        root = Path(import_module(package).__path__[0])
        for part in parts.split():
            for path in root.glob(f"{part}/*" if (root / part).is_dir() else part):
                if path.suffix in (".py", ".safetensors"):
                    copy = folder / path.relative_to(root.parent)
                    copy.parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(path, copy)
    compile_python(folder, third_party)
    return archive_of(folder)


def _files(site: Path) -> dict[str, dict[str, object]]:
    return {
        name: {
            "size": len(content := (site / name).read_bytes()),
            "sha256": hashlib.sha256(content).hexdigest(),
            "type": _TYPES.get(Path(name).suffix, "application/octet-stream"),
        }
        for name in files_in(site)
    }
