// node compile.mjs FOLDER: replaces its Python files by the bytecode of Pyodide's own Python.

import { loadPyodide } from "pyodide";

// Tracebacks keep their line numbers, but not their columns, which compress badly.
const python = await loadPyodide({ env: { PYTHONHASHSEED: "0", PYTHONNODEBUGRANGES: "1" } });
python.mountNodeFS("/sources", process.argv[2]);
python.runPython(`
from pathlib import Path
from py_compile import PycInvalidationMode, compile

for source in sorted(Path("/sources").rglob("*.py")):
    name = str(source.relative_to("/sources"))
    compile(source, f"{source}c", name, True, 2, PycInvalidationMode.UNCHECKED_HASH)
    source.unlink()
`);
