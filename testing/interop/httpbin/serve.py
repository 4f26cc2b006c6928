"""Serves httpbin on a free port of this machine, and prints its URL."""

from werkzeug.serving import make_server

from httpbin import app

server = make_server("127.0.0.1", 0, app, threaded=True)
print(f"http://127.0.0.1:{server.server_port}", flush=True)
server.serve_forever()
