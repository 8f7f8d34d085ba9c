"""The app's third-party files, from the pins in `pins/`. They are made once, and then cached."""

import hashlib
import json
import shutil
import subprocess
from collections.abc import Callable, Iterable
from fnmatch import fnmatch
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZipFile, ZipInfo

from platformdirs import user_cache_path

from visionair_model.errors import InputError

_PINS = Path(__file__).with_name("pins")
_FROM_NPM = {
    "pyodide.mjs": "pyodide/pyodide.mjs",
    "pyodide.asm.mjs": "pyodide/pyodide.asm.mjs",
    "pyodide.asm.wasm": "pyodide/pyodide.asm.wasm",
    "pyodide-lock.json": "pyodide/pyodide-lock.json",
    "opencv.js": "@techstark/opencv-js/dist/opencv.js",
    "mozjpeg_dec.wasm": "@jsquash/jpeg/codec/dec/mozjpeg_dec.wasm",
    "mozjpeg_enc.wasm": "@jsquash/jpeg/codec/enc/mozjpeg_enc.wasm",
    "static/plotly/plotly.min.js": "plotly.js-basic-dist-min/plotly-basic.min.js",
}
# Pillow has no wheel for a browser. Only its Python half is used, to read tags.
_WHEELS = {"wheels.txt": "wasm32-pyemscripten_2026_0", "pillow.txt": "x86_64-manylinux_2_28"}
_PYTHON = "3.14"
_OF_PILLOW = (
    *("_*", "ExifTags", "Gimp*", "Image", "ImageColor", "ImageFile", "ImageMode", "ImageOps"),
    *("*Palette*", "Tiff*"),
)
# None of these is imported by the app.
_UNUSED = (
    *("*/tests/*", "*_tests.*", "*/__pycache__/*", "bin/*", "*/_pyinstaller/*", "pillow.libs/*"),
    *("numpy/f2py/*", "numpy/testing/*", "numpy/_core/_simd*", "numpy/linalg/lapack_lite*"),
    *("pydantic/experimental/*", "pydantic/deprecated/*", "numpy/ma/testutils.py"),
    *("numpy/random/_examples/*", "pydantic/v1/*", "pydantic/mypy.py", "starlette/testclient.py"),
    *("idna/uts46data.py", "httpx/_main.py", "tzdata/zoneinfo/*.tab", "tzdata/zoneinfo/*.zi"),
)
_UNUSED_STANDARD = (
    *("_pyrepl/*", "pydoc*", "unittest/*", "xml/*", "xmlrpc/*", "multiprocessing/*", "wsgiref/*"),
    *("dbm/*", "_pydecimal.py", "_pydatetime.py", "_pyio.py", "argparse.py", "doctest.py"),
    *("pdb.py", "pickletools.py", "imaplib.py", "mailbox.py", "optparse.py", "smtplib.py"),
    *("encodings/cp[0-35-9]*", "encodings/iso*", "encodings/mac*", "logging/[ch]*", "difflib.py"),
    *("tarfile.py", "bdb.py", "plistlib.py", "pstats.py", "ftplib.py", "poplib.py", "trace.py"),
    *("modulefinder.py", "wave.py", "tomllib/*", "profile.py", "http/server.py", "cmd.py"),
    *("configparser.py", "compileall.py", "socketserver.py", "symtable.py", "pyclbr.py"),
    *("fileinput.py", "filecmp.py", "zipapp.py", "timeit.py", "tabnanny.py", "venv/*"),
)


def cache_folder() -> Path:
    """Return the folder for the files that these pins and this module make."""
    recipe = b"".join(path.read_bytes() for path in (Path(__file__), *sorted(_PINS.glob("*.*"))))
    name = f"phone-{hashlib.sha256(recipe).hexdigest()[:16]}"
    return user_cache_path("visionair", appauthor=False) / name


def third_party_folder(say: Callable[[str], None]) -> Path:
    """Return the cache, made if need be. Its `site` is published, and the rest compiles Python."""
    cache = (folder := cache_folder()).parent
    needed = {"node": "Node.js 20 or later"}
    needed |= {} if folder.exists() else {"npm": "npm", "uv": "uv"}
    if missing := [name for program, name in needed.items() if not shutil.which(program)]:
        raise InputError(
            f"building the phone app needs {' and '.join(missing)}; install that first"
        )
    if not folder.exists():
        say("Fetching and compiling the app's libraries. This takes about a minute, once.")
        cache.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=cache) as scratch:
            _make(made := Path(shutil.copytree(_PINS, Path(scratch, "made"))))
            if not folder.exists():  # unless another build came first
                made.rename(folder)
    return folder


def compile_python(sources: Path, third_party: Path) -> None:
    """Replace the folder's Python files by bytecode for Pyodide."""
    _run("node", "compile.mjs", sources.resolve(), folder=third_party)


def archive_of(folder: Path) -> bytes:
    """Return the folder's files in the form that `unpack` in `app/worker.js` reads."""
    files = {name: (folder / name).read_bytes() for name in files_in(folder)}
    index = json.dumps([(name, len(content)) for name, content in files.items()])
    return b"".join([index.encode(), b"\n", *files.values()])


def files_in(folder: Path) -> list[str]:
    return sorted(p.relative_to(folder).as_posix() for p in folder.rglob("*") if p.is_file())


def _make(folder: Path) -> None:
    site, modules, python = folder / "site", folder / "node_modules", folder / "python"
    _run("npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund", folder=folder)
    for name, source in _FROM_NPM.items():
        (site / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(modules / source, site / name)
    _run("node", "patch.mjs", folder=folder)
    bundling = "vendor.js", "--bundle", "--minify", "--format=esm", "--outfile=site/vendor.js"
    _run("node", "node_modules/esbuild/bin/esbuild", *bundling, folder=folder)

    standard, libraries = python / "standard", python / "libraries"
    for pins, platform in _WHEELS.items():
        where = "--target", libraries, "--python-version", _PYTHON, "--python-platform", platform
        only = "--no-deps", "--require-hashes", "--only-binary", ":all:", "--link-mode", "copy"
        _run("uv", "pip", "install", "-r", pins, *where, *only, folder=folder)
    (site / "licences.txt").write_text(_licences(modules, libraries), "utf-8")
    with ZipFile(modules / "pyodide/python_stdlib.zip") as archive:
        archive.extractall(standard)
    _delete(standard, lambda name: _matches(name, _UNUSED_STANDARD))
    _delete(libraries, lambda name: not _is_used(name))
    compile_python(python, folder)
    (site / "libraries.bin").write_bytes(archive_of(libraries))
    # Not compressed: a web host does that better, and the phone then need not undo it each time.
    with ZipFile(site / "python_stdlib.zip", "w") as archive:
        for name in files_in(standard):
            archive.writestr(ZipInfo(name), (standard / name).read_bytes())
    shutil.rmtree(python)


def _is_used(name: str) -> bool:
    if name.startswith("PIL/"):
        return _matches(name, (f"PIL/{module}.py" for module in _OF_PILLOW))
    return _matches(name, ("*.py", "*.so", "tzdata/zoneinfo/*")) and not _matches(name, _UNUSED)


def _matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatch(name, pattern) for pattern in patterns)


def _delete(folder: Path, is_unwanted: Callable[[str], bool]) -> None:
    for name in filter(is_unwanted, files_in(folder)):
        (folder / name).unlink()


def _licences(modules: Path, libraries: Path) -> str:
    pinned = json.loads((_PINS / "package.json").read_bytes())["dependencies"]
    texts = [
        f"{name} {version}: {json.loads((modules / name / 'package.json').read_bytes())['license']}"
        for name, version in pinned.items()
    ]
    for folder in (modules, libraries):
        named = (name for name in files_in(folder) if fnmatch(name.lower(), "*/licen[cs]e*"))
        texts += (f"{name}\n\n{(folder / name).read_text('utf-8', 'replace')}" for name in named)
    return "\n\n".join(texts)


def _run(program: str, *arguments: object, folder: Path) -> None:
    command = [shutil.which(program) or program, *map(str, arguments)]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    if done.returncode:
        said = " ".join(done.stderr.split())[:300]
        raise InputError(f"`{program}` failed ({said}); check the connection, and its version")
