"""A sequence of faults that random runs seldom hit, tried on the real binary."""

import json
import os
import subprocess
import tempfile
import threading
import unittest
from http.client import HTTPConnection, HTTPException
from itertools import count
from pathlib import Path

from faults.world.power import Power

_DUTA = Path(__file__).parents[3] / "target" / "debug" / "duta"


class Restart(unittest.TestCase):
    def setUp(self) -> None:
        self.scratch = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.power = Power(self.scratch / ".duta", self.scratch)

    def serve(self) -> tuple[subprocess.Popen[str], str]:
        command = [str(_DUTA), "serve", "--echo", "--listen", "127.0.0.1:0"]
        environment = os.environ | self.power.environment
        server = subprocess.Popen(
            command, cwd=self.scratch, env=environment, stdout=subprocess.PIPE, text=True
        )
        self.addCleanup(_kill, server)
        banner = server.stdout.readline() if server.stdout else ""
        self.assertIn("serving at http://", banner)
        return server, banner.strip().rpartition("/")[2]

    def test_a_power_cut_after_a_restart_takes_no_commit_that_the_restart_found(self) -> None:
        for _ in range(10):
            server, address = self.serve()
            threading.Timer(0.2, server.kill).start()
            _send_until_refused(address)
            _kill(server)
            _kill(self.serve()[0])
            self.power.cut()
        self.serve()


def _kill(server: subprocess.Popen[str]) -> None:
    server.kill()
    with server:
        server.wait()


def _send_until_refused(address: str) -> None:
    connection = HTTPConnection(address)
    headers = {"Content-Type": "application/json", "A2A-Version": "1.0"}
    try:
        for number in count():
            message = {"messageId": str(number), "role": "ROLE_USER", "parts": [{"text": "a"}]}
            connection.request("POST", "/message:send", json.dumps({"message": message}), headers)
            connection.getresponse().read()
    except (OSError, HTTPException):
        connection.close()
