"""Installs Baileys on first use, and starts the echo bot in whatsapp.mjs. `--install` skips starting the bot."""

import functools
import json
import os
import sys
from pathlib import Path

from dshsim.node.cache import ensure_cached_directory
from dshsim.node.installation import find_node, install_manifest

BAILEYS_VERSION = "7.0.0-rc14"
"""The release that dsh-im uses. 7.3.1 accepts only a certificate chain that WhatsApp's root key has signed."""

node = find_node()
manifest = json.dumps({"private": True, "dependencies": {"@whiskeysockets/baileys": BAILEYS_VERSION}}).encode()
packages_directory = ensure_cached_directory(
    f"baileys-{BAILEYS_VERSION}", functools.partial(install_manifest, node, manifest, f"Baileys {BAILEYS_VERSION}")
)
if "--install" not in sys.argv:
    os.execv(node, [node, Path(__file__).with_suffix(".mjs"), packages_directory])
