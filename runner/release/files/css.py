"""The one way from a stylesheet's text to its tokens."""

import re

import tinycss2
from tinycss2.ast import Node

# A browser reads such an escape as U+FFFD. tinycss2 makes a lone surrogate of it, and then fails on that.
_ESCAPED_SURROGATE = re.compile(
    r"\\(?:00d[89a-f][0-9a-f]{2}|0?d[89a-f][0-9a-f]{2}(?![0-9a-f]))", re.IGNORECASE
)


def css_tokens(css: str) -> list[Node]:
    """Without the comments."""
    return tinycss2.parse_component_value_list(_ESCAPED_SURROGATE.sub(r"\\00fffd", css), skip_comments=True)
