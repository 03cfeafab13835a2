"""Benchmark of one JavaScript bot's message round trip, on dshsim's fake Telegram and on npm's telegram-test-api."""

import functools
import socket
import subprocess

from measurement import (
    BENCHMARKS_DIRECTORY,
    SHAPE_NAME,
    measure_interleaved_medians,
    measure_seconds,
    open_worker_context,
    open_world,
    print_duration,
    print_ratio,
)

from dshsim.node.cache import ensure_cached_directory
from dshsim.node.installation import find_node, install_manifest
from dshsim.settings import Settings

TEST_API_VERSION = "4.2.1"
WARM_UP_COUNT, MESSAGE_COUNT = 100, 1000


def measure_telegram_test_api() -> float:
    node_path, package_json = find_node(), b'{"dependencies": {"telegram-test-api": "%s"}}' % TEST_API_VERSION.encode()
    packages_directory = ensure_cached_directory(
        f"telegram-test-api-{TEST_API_VERSION}",
        functools.partial(install_manifest, node_path, package_json, "the package"),
    )
    with socket.create_server(("127.0.0.1", 0)) as server_socket:
        port = server_socket.getsockname()[1]
    command = [
        node_path,
        BENCHMARKS_DIRECTORY / "telegram-test-api.mjs",
        *map(str, (port, WARM_UP_COUNT, MESSAGE_COUNT)),
    ]
    return float(subprocess.check_output(command, cwd=packages_directory))


def measure_dshsim_round_trip() -> float:
    settings = Settings(
        BENCHMARKS_DIRECTORY / "echo-bot.mjs", profile=BENCHMARKS_DIRECTORY / "echo-bot.toml", host=[SHAPE_NAME]
    )
    with open_worker_context(settings) as worker_context, open_world(worker_context) as world:
        ann = world.user("Ann")

        def exchange_messages(message_indexes: range) -> None:
            for message_index in message_indexes:
                ann.say(f"message {message_index}")
                assert ann.chat.messages[-1].text == f"Echo: message {message_index}"

        exchange_messages(range(-WARM_UP_COUNT, 0))
        return measure_seconds(lambda: exchange_messages(range(MESSAGE_COUNT))) / MESSAGE_COUNT


def benchmark_round_trip() -> None:
    test_api_seconds, dshsim_seconds = measure_interleaved_medians(
        5, measure_telegram_test_api, measure_dshsim_round_trip
    )
    print_duration(f"A round trip on telegram-test-api {TEST_API_VERSION}", test_api_seconds)
    print_ratio("A round trip on dshsim's Telegram", dshsim_seconds, test_api_seconds, 0.5)
