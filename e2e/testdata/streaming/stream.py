import os
import time


def events(gate, scheme):
    yield f"data: {scheme}\n\n"
    while not os.path.exists(gate):
        time.sleep(0.02)
    yield "data: last\n\n"


def main(request):
    if request.method == "POST":
        return iter(lambda: request.stream.read1(65536), b"")
    return events(request.headers["Gate"], request.scheme), {"Content-Type": "text/event-stream"}
