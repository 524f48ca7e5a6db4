"""A scripted model, for the swarm to talk to."""

import http.server
import json
import re
import threading

from host import PATIENCE


class Model(http.server.ThreadingHTTPServer):
    """Documents each function in one turn, in Anthropic's format, once `gate` is set."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Turn)
        self.gate, self.asked = threading.Event(), threading.Event()
        self.flags = [
            "--model",
            "anthropic/claude-sonnet-4-5",
            "--base-url",
            f"http://127.0.0.1:{self.server_port}",
        ]
        threading.Thread(target=self.serve_forever, daemon=True).start()


class Turn(http.server.BaseHTTPRequestHandler):
    """One request to the model."""

    server: Model

    def do_POST(self) -> None:
        """The task starts with the addresses of its functions."""
        messages = json.loads(self.rfile.read(int(self.headers["content-length"])))["messages"]
        self.server.asked.set()
        self.server.gate.wait(PATIENCE)
        task = messages[0]["content"][0]["text"]
        entries = re.findall(r"0x\w+", re.split(r"[^x\da-f ]", task)[0]) if len(messages) == 1 else []
        functions = [{"at": it, "is": f"does_{it}", "comment": "Does it, é."} for it in entries]
        call = {"type": "tool_use", "id": "call", "name": "annotate", "input": {"functions": functions}}
        reply = {
            "type": "message",
            "content": [call] if entries else [{"type": "text", "text": "Done."}],
            "stop_reason": "tool_use" if entries else "end_turn",
            "usage": {"input_tokens": 100, "output_tokens": 10},
        }
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *_: object) -> None:
        """Says nothing."""
