"""Source code for fixture plugins, and discovery of a plugin's source."""

import json

from dshsim.roles.registry import ROLES

EMPTY_PLUGIN = "export function apply() {}"
REPORT_FUNCTION = "const report = (value) => console.log('report', JSON.stringify(value ?? null));\n"
"""The JavaScript definition of `report()`, whose output `tests.support.plugin_output` parses."""


def serialize_content(content):
    """Return `content` if it is a string, and otherwise its JSON encoding."""
    return content if isinstance(content, str) else json.dumps(content)


def find_source(plugin_path, entry=None, **options):
    """Return the source description of the plugin at `plugin_path`. Pass `entry` and `options` to `find_subject`."""
    return ROLES.find_subject(plugin_path, entry=entry, profile=None, defect=None, **options).source
