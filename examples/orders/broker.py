"""Just enough of NATS for the example to need no dependency. A real shop would use nats-py."""

import json
import os
import socket
import uuid
from typing import Any
from urllib.parse import urlsplit


def request(subject: str, message: dict[str, Any]) -> Any:
    """Publish a message, and return JetStream's answer."""
    url = urlsplit(os.environ["BROKER_URL"])
    inbox, body = f"_INBOX.{uuid.uuid4().hex}", json.dumps(message)
    with socket.create_connection((url.hostname, url.port or 4222), timeout=30) as conn, conn.makefile("rb") as lines:
        conn.sendall(b'CONNECT {"verbose": false}\r\n')
        conn.sendall(f"SUB {inbox} 1\r\nPUB {subject} {inbox} {len(body)}\r\n{body}\r\n".encode())
        for line in lines:
            if line.startswith(b"-ERR"):
                raise ConnectionError(line.decode().strip())
            if line.startswith(b"MSG "):
                answer = json.loads(lines.read(int(line.split()[-1])))
                if "error" in answer:
                    raise RuntimeError(answer["error"])
                return answer
    raise ConnectionError("the broker closed the connection")


def count(topic: str) -> int:
    """Return how many messages the topic's stream holds."""
    names = request("$JS.API.STREAM.NAMES", {"subject": topic})["streams"] or []
    return sum(request(f"$JS.API.STREAM.INFO.{name}", {})["state"]["messages"] for name in names)
