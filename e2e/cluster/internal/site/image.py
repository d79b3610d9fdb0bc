"""Writes a small root file system to stdout as a tar: this Python, sh, and a few commands."""

import io
import re
import shutil
import subprocess
import sys
import sysconfig
import tarfile
from pathlib import Path

COMMANDS = "sh cat chmod cp env id ls mkdir mv rm sleep touch".split()
LEFT_OUT = {"test", "idlelib", "tkinter", "lib2to3", "ensurepip", "setuptools", "pydoc_data"}
ACCOUNTS = {
    "etc/passwd": b"root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/:/bin/sh\n",
    "etc/group": b"root:x:0:\nnogroup:x:65534:\n",
}


def python_files() -> set[Path]:
    files = {Path(sys.executable).resolve()}
    for root in {Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib")}:
        for file in root.rglob("*"):
            top = file.relative_to(root).parts[:2]
            unwanted = LEFT_OUT.intersection(top) or top[0].startswith("config-")
            if file.is_file() and not unwanted and not file.name.startswith("_tkinter"):
                files.add(file)
    return files


def libraries(programs: list[Path]) -> set[Path]:
    listing = subprocess.run(["ldd", *programs], capture_output=True, text=True, check=False).stdout
    found = re.findall(r"(/\S+) \(0x", listing)
    return {Path(name).parent.resolve() / Path(name).name if ".." in name else Path(name) for name in found}


def add_entry(archive: tarfile.TarFile, name: str, kind: bytes, mode: int, link: str = "", content: bytes = b"") -> None:
    entry = tarfile.TarInfo(name)
    entry.type, entry.mode, entry.linkname, entry.size = kind, mode, link, len(content)
    archive.addfile(entry, io.BytesIO(content))


def main() -> None:
    python = Path(sys.executable).resolve()
    commands = {name: Path(shutil.which(name) or name) for name in COMMANDS}
    files = python_files()
    files |= libraries([python, *commands.values(), *(file for file in files if file.suffix == ".so")])
    with tarfile.open(fileobj=sys.stdout.buffer, mode="w|", dereference=True, format=tarfile.GNU_FORMAT) as archive:
        add_entry(archive, "tmp", tarfile.DIRTYPE, 0o1777)
        for folder in sorted({parent for file in files for parent in file.parents} - {Path("/"), Path("/tmp")}):
            add_entry(archive, str(folder)[1:], tarfile.DIRTYPE, 0o755)
        for file in sorted(files):
            archive.add(file)
        for name, file in commands.items():
            archive.add(file, f"bin/{name}")
        for name, content in ACCOUNTS.items():
            add_entry(archive, name, tarfile.REGTYPE, 0o644, content=content)
        add_entry(archive, "usr/bin/env", tarfile.SYMTYPE, 0o777, "/bin/env")
        add_entry(archive, "usr/local/bin/python3", tarfile.SYMTYPE, 0o777, str(python))


main()
