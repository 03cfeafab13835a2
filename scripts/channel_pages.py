"""Generates the limit and variant tables that end each page in `docs/reference/channels/`.

Run it as `python -m scripts.channel_pages NAME...`.
"""

import sys
from pathlib import Path

from dshsim.channels import load_channel_class

_PAGES_DIRECTORY = Path(__file__).parents[1] / "docs/reference/channels"
_LIMITS_TABLE_HEADER = "| Name | Value | Source | Confidence |"


def get_page_path(channel_name: str) -> Path:
    return _PAGES_DIRECTORY / f"{channel_name}.md"


def render_page(channel_name: str) -> str:
    """Return the page of `channel_name`, with everything from the limits table onward regenerated."""
    channel_class = load_channel_class(channel_name)
    table_lines = [_LIMITS_TABLE_HEADER, "|---|---|---|---|"]
    table_lines += [
        f"| `{limit_name}` | {limit.value:,} {limit.unit} | {limit.source} | {limit.confidence} |"
        for limit_name, limit in channel_class.limits.items()
    ]
    if variants := channel_class.variants:
        table_lines += ["", "## Variants", "", "| Name | Behaviour | Source |", "|---|---|---|"]
        table_lines += [
            f"| `{variant_name}` | {variant.summary} | {variant.source} |" for variant_name, variant in variants.items()
        ]
    handwritten_text = get_page_path(channel_name).read_text().partition(_LIMITS_TABLE_HEADER)[0].rstrip()
    return "\n".join([handwritten_text, "", *table_lines, ""])


if __name__ == "__main__":
    for channel_name in sys.argv[1:]:
        get_page_path(channel_name).write_text(render_page(channel_name))
