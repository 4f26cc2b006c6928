"""Where the replicas of a run are, who may call them, and the configuration that they share."""

import contextlib
import itertools
import json
import secrets
import socket
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from faults.records import MAX_CALLS, SHARED
from faults.web import HOST

CALLERS = ("ada", "bo", "cy")
# Every caller uses the same names, which must not bring their tasks together.
CONTEXTS = ("red", "blue")
# Longer than a lease, and than a drain.
LONG_MILLIS = 12_000
# The directory, beside the configuration, that has a file for each owner of a secret.
SECRETS = "secrets"

_HERE = Path(__file__).parent


@dataclass(frozen=True)
class Site:
    config: Path
    data: Path
    ports: list[int]
    admin_ports: list[int]
    receiver_port: int
    # By caller, and by whether it is the narrow key, which has no scope.
    keys: dict[tuple[str, bool], str]

    def hook_url(self, name: str) -> str:
        return f"http://{HOST}:{self.receiver_port}/{name}"

    def admin_token(self) -> str:
        return str(json.loads((self.data / "admin.json").read_text())["token"])


@contextlib.contextmanager
def lay_out(directory: Path, replicas: int, api_port: int, receiver_port: int) -> Iterator[Site]:
    with contextlib.ExitStack() as stack:
        ports = [stack.enter_context(_reserved_port()) for _ in range(2 * replicas)]
        keys = {
            holder: secrets.token_hex(16) for holder in itertools.product(CALLERS, (False, True))
        }
        config, data = directory / "duta.toml", directory / "data"
        site = Site(config, data, ports[:replicas], ports[replicas:], receiver_port, keys)
        config.write_text(_configuration(site, api_port))
        yield site


@contextlib.contextmanager
def _reserved_port() -> Iterator[int]:
    """Bound but not listening: a replica can listen there, and while it is down the port is given
    to nobody else."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind((HOST, 0))
        yield holder.getsockname()[1]


def _bearer(owner: str) -> str:
    return f'Authorization = "Bearer ${{file:{SECRETS}/{owner}}}"'


def _configuration(site: Site, api_port: int) -> str:
    keys = ", ".join(
        f'{{ caller = "{name}", key = "{key}", scopes = {[] if is_narrow else ["orders"]} }}'
        for (name, is_narrow), key in site.keys.items()
    )
    callers = "\n".join(f"callers.{name}.headers = {{ {_bearer(name)} }}" for name in CALLERS)
    api = f"""\
base_url = "http://{HOST}:{api_port}"
headers = {{ Replica = "${{REPLICA}}", {_bearer(SHARED)} }}
{callers}"""
    return f"""\
data_dir = "{site.data.name}"
auth.api_keys = [{keys}]
egress.allow = ["{HOST}:{site.receiver_port}"]
limits.drain_timeout = "5 s"
# The disk is smaller than the default, and writes are meant to find it full.
limits.min_free_space = 1

[[agents.desk.sources]]
openapi = {json.dumps(str(_HERE / "api.yaml"))}
{api}

[[agents.desk.sources]]
openapi = {json.dumps(str(_HERE / "queued-api.yaml"))}
max_calls = {MAX_CALLS}
{api}

[[agents.desk.sources]]
exec = ["sh", {json.dumps(str(_HERE / "count.sh"))}]
skill = "count"
read_only = true

[agents.desk.skills.count]
scopes = ["orders"]

[agents.desk.skills.book]
scopes = ["orders"]
approval = "has(input.gated)"

[agents.desk.skills.reserve]
approval = "has(input.gated)"

[agents.desk.skills.export]

[agents.desk.skills.render]
scopes = ["orders"]
approval = "has(input.gated)"

[agents.desk.skills.render.job]
url = "'/renders/' + body.id"
done = "body.status == 'ready'"
failed = "body.status == 'broken'"
result = "body.output"
progress = "body.stage"
cancel = "cancelRender"
"""
