"""FastMCP's OpenAPI bridge, set up for speed: no sessions, no streams and no log.

It takes the URL of an OpenAPI document, and the port to listen on.
"""

import sys

import httpx2
from fastmcp import FastMCP


def main(url: str, port: str) -> None:
    document = httpx2.get(url, trust_env=False).json()
    client = httpx2.AsyncClient(base_url=document["servers"][0]["url"], trust_env=False)
    FastMCP.from_openapi(document, client).run(
        "http",
        show_banner=False,
        host="127.0.0.1",
        port=int(port),
        log_level="error",
        stateless_http=True,
        json_response=True,
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
