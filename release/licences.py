"""Fails if a crate in the binary has a licence that is not allowed.

With a file's name, it also writes there the licence texts that must go with the binary.
"""

import json
import re
import subprocess
import sys
from pathlib import Path

ALLOWED = {
    "0BSD",
    "Apache-2.0",
    "BSD-2-Clause",
    "BSD-3-Clause",
    "ISC",
    "MIT",
    "MIT-0",
    "Unicode-3.0",
    "Zlib",
}
NOTICE = re.compile("licen[cs]e|copying|copyright|notice", re.IGNORECASE)


def is_allowed(expression: str) -> bool:
    """Whether an SPDX expression can be met with the allowed licences alone.

    >>> is_allowed("ISC AND (GPL-2.0 OR MIT)"), is_allowed("GPL-2.0 AND (ISC OR MIT)")
    (True, False)
    >>> is_allowed("MIT/Apache-2.0"), is_allowed("")
    (True, False)
    """
    while inner := re.search(r"\(([^()]*)\)", expression):
        expression = expression.replace(inner[0], "MIT" if is_allowed(inner[1]) else "refused")
    choices = re.split(" OR |/", expression)
    return any(all(name.strip() in ALLOWED for name in one.split(" AND ")) for one in choices)


def cargo(*arguments: str) -> str:
    project = Path(__file__).parent.parent
    return subprocess.check_output(["cargo", *arguments, "--locked"], cwd=project, text=True)


def crates() -> list[tuple[str, str, Path]]:
    """The name, licence and folder of each."""
    tree = cargo("tree", "--package=duta-cli", "--edges=normal,build", "--prefix=none")
    used = {" ".join(line.split()[:2]) for line in tree.splitlines()}
    metadata = json.loads(cargo("metadata", "--format-version=1", "--filter-platform=host-tuple"))
    return [
        (name, crate["license"] or "", Path(crate["manifest_path"]).parent)
        for crate in metadata["packages"]
        if (name := f"{crate['name']} v{crate['version']}") in used
    ]


def notice(name: str, licence: str, folder: Path) -> str:
    files = sorted(file for file in folder.iterdir() if file.is_file() and NOTICE.match(file.name))
    return "\n\n".join([f"=== {name}: {licence}", *(file.read_text() for file in files)])


def main() -> None:
    found = crates()
    if refused := [f"{name}: {licence}" for name, licence, _ in found if not is_allowed(licence)]:
        sys.exit("These licences are not allowed:\n" + "\n".join(refused))
    for output in sys.argv[1:]:
        Path(output).write_text("\n\n".join(notice(*crate) for crate in found))


if __name__ == "__main__":
    main()
