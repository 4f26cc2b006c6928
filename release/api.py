"""Prints the public API that a folder of rustdoc's pages describes, a declaration a line.

Only the pages put re-exports from other crates in place; rustdoc's JSON does not, nor is it stable.
"""

import html
import re
import sys
from collections.abc import Iterator
from pathlib import Path

DECLARATION = re.compile(
    r'<pre class="rust item-decl">(.*?)</pre>|<(h[34]) class="code-header">(.*?)</\2>', re.DOTALL
)
# What follows these is other crates' doing.
FOREIGN = re.compile(r'<h2 id="(?:blanket-implementations|deref-methods)')
# Toolchains add more of these; only the ones that programs lean on are kept.
AUTO_TRAIT = re.compile(r" !?(Freeze|\w*UnwindSafe|\w*Unpin|StructuralPartialEq) for ")
# The extension traits of the inner crates, which `duta` does not export.
INNER_TRAIT = re.compile(r"impl (\w+Ext|ErrorJson|(Source|Relay|Wrapper)(Plan|Turn)) for ")


def plain(markup: str) -> str:
    text = re.sub(r"<summary.*?</summary>|<[^>]*>|ⓘ", "", markup.replace("<div", " <div"))
    return " ".join(html.unescape(text).split())


def declarations(page: str) -> Iterator[str]:
    for whole, heading, part in DECLARATION.findall(FOREIGN.split(page)[0]):
        text = plain(whole or part)
        # A trait's methods are in its own declaration.
        is_own = heading != "h4" or text.startswith(("pub ", "type "))
        if is_own and not AUTO_TRAIT.search(text) and not INNER_TRAIT.match(text):
            yield text


def main() -> None:
    root = Path(sys.argv[1])
    for page in sorted(root.rglob("*.*.html")):
        lines = list(declarations(page.read_text()))
        path = [root.name, *page.parent.relative_to(root).parts, page.name.split(".")[1]]
        if lines:
            print("::".join(path), *lines, sep="\n    ")


if __name__ == "__main__":
    main()
