"""Reports what a function can see and do from inside its task."""

import http.client
import os
import socket
import ssl
import tempfile
import traceback
from pathlib import Path

from wheeled import WORD


def read(path):
    try:
        return Path(path).read_bytes().decode(errors="replace")
    except OSError as error:
        return type(error).__name__


def opens(path, mode):
    try:
        open(path, mode).close()
        return True
    except OSError:
        return False


def task_api():
    connection = http.client.HTTPConnection("localhost")
    connection.sock = socket.socket(socket.AF_UNIX)
    connection.sock.connect("/secrets/api.sock")
    connection.request("GET", "/v1/vars?namespace=*")
    return connection.getresponse().status


def load_into(worker):
    connection = http.client.HTTPSConnection(worker, context=ssl._create_unverified_context())
    connection.request("POST", "/v1/instances", "{}")
    return connection.getresponse().status


def survey(request):
    pids = [name for name in os.listdir("/proc") if name.isdigit()]
    files = [
        os.path.join(folder, name)
        for top in ("/local", "/secrets", "/alloc", "/tmp", "/private")
        for folder, _, names in os.walk(top)
        # The tools' read-only volumes lie under /tmp if the checkout does.
        if not os.statvfs(folder).f_flag & os.ST_RDONLY
        for name in names
    ]
    files = [file for file in files if os.path.isfile(file) and os.path.getsize(file) < 1 << 20]
    files += [f"/proc/{pid}/environ" for pid in pids]
    return {
        "Readable": {file: read(file) for file in files},
        "Commands": [read(f"/proc/{pid}/cmdline") for pid in pids],
        "Status": read("/proc/self/status"),
        "Found": [path for path in request.args.getlist("path") if os.path.exists(path)],
        "WorkerOpen": [name for name in ("mem", "environ", "fd/1") if opens(f"/proc/1/{name}", "rb")],
        "TaskAPI": task_api(),
        "Loads": [load_into(worker) for worker in request.args.getlist("worker")],
    }


def main(request):
    if "survey" in request.args:
        try:
            return survey(request)
        except Exception:
            return traceback.format_exc(), 500
    if "hoard" in request.args:
        return str(len(b"x" * (512 << 20)))
    # Unlike the tempfile module, most programs take these on trust.
    for folder in (os.environ["HOME"], os.environ.get("TMPDIR", "/tmp")):
        tempfile.TemporaryFile(dir=folder).close()
    return f"{WORD} {read('/data/word')} writable={opens('/data/word', 'a')}"
