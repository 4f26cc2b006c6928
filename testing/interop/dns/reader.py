"""Asks the DNS server at a loopback port, through others' packages, and prints the answer.

reader.py PORT agents DOMAIN    what dns-aid and aid-discovery find, as JSON
reader.py PORT keys ZONE        the zone's DNSKEY records
reader.py PORT ds ZONE          its DS record
"""

import asyncio
import json
import os
import socket
import sys
from contextlib import redirect_stdout
from typing import Any

import aid_py
import dns.asyncresolver
import dns.dnssec
import dns.resolver
from dns_aid.core.discoverer import discover


def use_only(port: int) -> None:
    """Both packages ask the system's resolver, and may dial only this machine."""

    def configure(resolver: dns.resolver.BaseResolver, _: object) -> None:
        resolver.nameservers, resolver.port = ["127.0.0.1"], port

    def on_loopback(host: str | bytes, *rest: Any, **named: Any) -> Any:
        if os.fsdecode(host) not in ("agents.signed.test", "127.0.0.1"):
            raise socket.gaierror(socket.EAI_NONAME, "not the test's own server")
        return system("127.0.0.1", *rest, **named)

    system = socket.getaddrinfo
    setattr(dns.resolver.BaseResolver, "read_resolv_conf", configure)  # noqa: B010
    setattr(socket, "getaddrinfo", on_loopback)  # noqa: B010


def agents(domain: str) -> str:
    # dns-aid logs to stdout.
    with redirect_stdout(sys.stderr):
        found = asyncio.run(discover(domain, protocol="a2a", enrich_endpoints=False)).agents
        record, _ = aid_py.discover(domain, well_known_fallback=False)
    fields = {"name", "target_host", "port", "cap_uri", "cap_sha256_verified", "bap"}
    return json.dumps({"dns-aid": [it.model_dump(include=fields) for it in found], "aid": record})


def main() -> None:
    port, question, name = sys.argv[1:]
    use_only(int(port))
    if question == "agents":
        print(agents(name))
    elif question == "keys":
        print(dns.resolver.resolve(name, "DNSKEY").rrset)
    else:
        signer = next(key for key in dns.resolver.resolve(name, "DNSKEY") if key.flags & 1)
        print(name, "300 IN DS", dns.dnssec.make_ds(name, signer, "SHA256"))


if __name__ == "__main__":
    main()
