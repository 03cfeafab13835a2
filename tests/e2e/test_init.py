"""`dshsim init` infers a working profile for an unknown plugin, and `dshsim doctor` diagnoses start-up errors."""

import contextlib
import json
import shutil
import tomllib

import pytest

from dshsim.channels import CHANNELS, load_channel_class
from dshsim.cli import main
from dshsim.errors import CouldNotRun
from dshsim.host.shapes import SHAPES
from dshsim.kernel import Kernel
from dshsim.loader.javascript_subject import JsSubject
from dshsim.node.process_pool import ProcessPool
from dshsim.roles.registry import ROLES
from dshsim.scaffold.bot_patterns import BOT_PATTERNS
from dshsim.scaffold.generator import ScaffoldGenerator
from tests.support.paths import JS_BRIDGE_DIRECTORY
from tests.support.plugin_output import get_reports

pytestmark = pytest.mark.node

TOKEN_TEMPLATE = "{{ bot.token }}"
USER_ID_TEMPLATES = ["{{ user_id('Ann') }}", "{{ user_id('Bo') }}"]
NUMERIC_USER_ID_TEMPLATES = ["{{ user_id('Ann') | number }}", "{{ user_id('Bo') | number }}"]
GENERATED_FILES = ("dshsim.toml", "features/first.feature", ".github/workflows/dshsim.yml")
OLDEST_RELEASES_RANGE = ">=0.1.0-0 <0.1.2-rc.1"
"""The DSH range of the two oldest releases. Every further release costs probes."""


def build_bot_source(declarations, token_expression, allow_condition):
    """Return a Telegram bot that forwards messages that satisfy `allow_condition` to the first existing agent.

    It imports `settingsNamespace`, which only old hosts export.
    """
    return f"""
        import z from '@deepseek-ai/schemastery';
        import {{ createUserMessage }} from '@deepseek-ai/dsh-llm';
        import {{ settingsNamespace }} from '@deepseek-ai/dsh-settings';
        export const inject = ['agents'];
        {declarations}
        export function apply(ctx, config) {{
            const token = {token_expression}, controller = new AbortController();
            if (!token) throw new Error('no token');
            ctx.effect(() => () => controller.abort());
            (async () => {{
                for (let offset = 0; ; ) {{
                    const url = `https://api.telegram.org/bot${{token}}/getUpdates?timeout=25&offset=${{offset}}`;
                    for (const {{ update_id, message }} of (await (await fetch(url, controller)).json()).result) {{
                        offset = update_id + 1;
                        const id = message.from.id, content = [{{ type: 'text', text: message.text }}];
                        const request = createUserMessage({{ content, source: {{ kind: 'user' }} }});
                        if ({allow_condition}) ctx.agents.list()[0]?.followup(request);
                    }}
                }}
            }})().catch(() => {{}});
        }}
    """


WECOM_BRIDGE_SOURCE = """
    import { createUserMessage } from '@deepseek-ai/dsh-llm';
    import { settingsNamespace } from '@deepseek-ai/dsh-settings';
    export const inject = ['agents'], unusedUrl = 'https://slack.com/api';
    export async function apply(ctx, config) {
        const wecom = new WebSocket('wss://openws.work.weixin.qq.com');
        const send = (cmd, body) => wecom.send(JSON.stringify({ cmd, headers: { req_id: crypto.randomUUID() }, body }));
        let chatid, decide;
        ctx.effect(() => () => wecom.close());
        wecom.onopen = () => send('aibot_subscribe', { bot_id: config.botId, secret: process.env.MY_SECRET });
        wecom.onmessage = ({ data }) => {
            const { body } = JSON.parse(data), text = body?.text?.content;
            if (!text || !process.env['MY_ALLOWED_CHATS']?.split(',').includes(body.from.userid)) return;
            chatid = body.from.userid;
            if (decide) return decide({ 批准: 'allowed-once', 拒绝: 'rejected' }[text]);
            const request = createUserMessage({ content: [{ type: 'text', text }], source: { kind: 'user' } });
            ctx.agents.list()[0]?.followup(request);
        };
        ctx.on('approval/request', () => {
            send('aibot_send_msg', { chatid, msgtype: 'markdown', markdown: { content: '同意吗？回复 批准 或 拒绝' } });
            return new Promise((resolve) => (decide = (outcome) => outcome && resolve(outcome)));
        }, { prepend: true });
        await new Promise((resolve) => (wecom.onclose = resolve));
    }
"""


def read_profile(plugin_directory):
    return tomllib.loads((plugin_directory / "dshsim.toml").read_text())


def declare_dsh_range(plugin_directory, version_range):
    """Set `engines.dsh` in the plugin's package.json, so that `init` probes only the hosts in `version_range`."""
    manifest_path = plugin_directory / "package.json"
    manifest_path.write_text(json.dumps(json.loads(manifest_path.read_text()) | {"engines": {"dsh": version_range}}))
    return plugin_directory


def test_init_generates_files_with_which_the_printed_commands_pass(dshsim, tmp_path):
    plugin = shutil.copytree(JS_BRIDGE_DIRECTORY, tmp_path / "bridge", ignore=shutil.ignore_patterns("dshsim.toml"))
    # The tutorial test in test_docs.py runs `init` on this bridge with every host.
    declare_dsh_range(plugin, OLDEST_RELEASES_RANGE)
    (plugin / "pnpm-lock.yaml").touch()
    run = dshsim("init", "bridge")
    assert run.exit_code == 0
    profile = read_profile(plugin)
    assert profile["channels"] == {"telegram": {"credentials": {"BOT_TOKEN": TOKEN_TEMPLATE}}}
    assert profile["words"] == {"approve": "Allow", "reject": "Deny", "cancel": "/stop"}
    assert not {"opening", "checks"} & profile.keys()
    assert "set approvals = false" not in run.output
    commands = [line.split()[1:] for line in run.output.splitlines() if line.startswith("    dshsim ")]
    assert [dshsim(*command).exit_code for command in commands[:2]] == [0, 0]
    workflow = (plugin / GENERATED_FILES[2]).read_text()
    assert 'DSHSIM_SOURCE: ""' in workflow
    assert "pnpm install" in workflow


@pytest.mark.parametrize(
    ("source", "expected_setup"),
    [
        pytest.param(
            build_bot_source(
                """export const Config = z.object({
                    maxTokens: z.number(), enabled: z.boolean().default(true), cwd: z.string().required(),
                    stateFile: z.string().required(),
                    slack: z.object({ botToken: z.string() }),
                    telegram: z.object({
                        enabled: z.boolean(),
                        bots: z.array(z.object({ token: z.string(), allowFrom: z.array(z.number()).min(1) })),
                    }),
                });""",
                "config.telegram.enabled && config.telegram.bots[0]?.allowFrom.length && config.telegram.bots[0].token",
                "config.telegram.bots[0].allowFrom.includes(id)",
            ),
            {
                "config": {
                    "cwd": "{{ workspace }}",
                    "stateFile": "{{ dsh_home }}/stateFile",
                    "telegram": {
                        "enabled": True,
                        "bots": [{"token": TOKEN_TEMPLATE, "allowFrom": NUMERIC_USER_ID_TEMPLATES}],
                    },
                }
            },
            id="nested-schema",
        ),
        pytest.param(
            build_bot_source("", "config.botToken", "config.ownerId === id"),
            {"config": {"botToken": TOKEN_TEMPLATE, "ownerId": NUMERIC_USER_ID_TEMPLATES[0]}},
            id="single-owner-without-schema",
        ),
    ],
)
def test_init_detects_token_allow_list_session_and_hosts(dshsim, write_plugin, source, expected_setup):
    plugin = write_plugin(source)
    run = dshsim("init", plugin)
    assert (run.exit_code, "set approvals = false" in run.output) == (0, True)
    profile = read_profile(plugin)
    assert profile["channels"]["telegram"] == expected_setup
    assert profile["opening"] == {"session": True}
    assert profile["claims"] == {"hosts": ["api-proxy", "remote"]}


def test_init_tries_older_hosts_until_a_request_reaches_the_agent(dshsim, write_plugin):
    """`ctx.root` throws on dsh-0.3.0, and `agents.roots` is missing on dsh-0.2.2."""
    source = build_bot_source("", "ctx.root && config.botToken", "ctx.agents.roots").replace("settingsNamespace", "")
    plugin = declare_dsh_range(write_plugin(source), ">=0.2.1-0 <0.4.0-0")
    run = dshsim("init", plugin)
    assert run.exit_code == 0, run.output
    assert read_profile(plugin)["claims"] == {"hosts": ["dsh-0.2.2", "format-v4"]}


def test_init_detects_wecom_credentials_decision_texts_and_pending_apply(dshsim, write_plugin):
    plugin = declare_dsh_range(write_plugin(WECOM_BRIDGE_SOURCE), OLDEST_RELEASES_RANGE)
    run = dshsim("init", plugin)
    profile = read_profile(plugin)
    assert (run.exit_code, profile["words"]) == (0, {"approve": "批准", "reject": "拒绝"})
    env = {"MY_SECRET": "{{ bot.secret }}", "MY_ALLOWED_CHATS": ",".join(USER_ID_TEMPLATES)}
    assert profile["channels"] == {"wecom": {"config": {"botId": "{{ bot.id }}"}, "env": env}}
    assert profile["checks"] == {"off": ["activation", "leftovers"]}
    assert "A defect: its apply() never returns" in run.output
    assert "# [channels.slack]" in (plugin / "dshsim.toml").read_text()


@pytest.fixture
def process_ids(monkeypatch):
    """Return a list that receives the id of the Node process of each world that loads the plugin."""
    process_ids, release = [], ProcessPool.release
    monkeypatch.setattr(
        ProcessPool,
        "release",
        lambda pool, link, **options: process_ids.append(link.process.pid) or release(pool, link, **options),
    )
    return process_ids


def infer_profile(plugin_directory):
    generator = ScaffoldGenerator(declare_dsh_range(plugin_directory, OLDEST_RELEASES_RANGE), None)
    generator.infer_profile()
    return generator.draft


def test_probes_share_one_process_and_no_environment_variable(write_plugin, process_ids):
    """The last of many candidates works, and a variable that remained from the pool would select an earlier one."""
    decoys = "const decoys = (config) => [config.botToken, config.appToken, process.env.A_TOKEN, process.env.B_TOKEN];"
    plugin = write_plugin(build_bot_source(decoys, "process.env.C_TOKEN", "true").replace("settingsNamespace", ""))
    draft = infer_profile(plugin)
    assert (draft.credentials, draft.reaches_agent) == ({"env": {"C_TOKEN": TOKEN_TEMPLATE}}, True)
    assert len(set(process_ids)) == 1


def test_probe_count_is_limited_if_no_bot_connects(write_plugin, process_ids):
    sdk_names = "telegram @larksuite dingtalk-stream @wecom/ bots.qq.com ilink/bot @slack/ discord.js baileys"
    key_names = [f"{prefix}_{suffix}" for prefix in "ABCD" for suffix in ("TOKEN", "APP_ID", "SECRET", "ALLOWED_USERS")]
    plugin = write_plugin(f"export const unused = '{sdk_names} {' '.join(key_names)}'; export function apply() {{}}")
    draft = infer_profile(plugin)
    assert (draft.credentials, len(draft.other_bots)) == ({}, 8)
    assert len(process_ids) <= 35


def test_candidate_that_breaks_the_pool_does_not_hide_the_working_one(write_plugin):
    source = build_bot_source("", "!config.tokenType && !config.tokenFile && config.botToken", "true")
    draft = infer_profile(write_plugin(source))
    assert draft.credentials == {"config": {"botToken": TOKEN_TEMPLATE}}


def test_init_selects_the_web_app_for_a_bundle_that_mounts_a_part_of_it(dshsim, write_plugin):
    plugin = write_plugin("export function apply() {}")
    rows = [
        {"id": "fixture", "name": "fixture"},
        {"id": "workspace", "name": "@deepseek-ai/dsh-workspace"},
        {"id": "connection", "name": "@deepseek-ai/dsh-client-connection"},
    ]
    (plugin / "cordis.patch.yml").write_text(json.dumps([{"insert": rows}]))
    manifest = {"name": "fixture", "main": "index.mjs", "dsh": {"bundle": {"patch": "cordis.patch.yml"}}}
    (plugin / "package.json").write_text(json.dumps(manifest))
    run = dshsim("init", declare_dsh_range(plugin, OLDEST_RELEASES_RANGE))
    assert (run.exit_code, read_profile(plugin)["plugin"]) == (0, {"web_app": True}), run.output


def test_init_reports_an_error_that_precedes_the_import(write_plugin, monkeypatch):
    def refuse_to_boot(*arguments):
        raise CouldNotRun("cannot boot")

    monkeypatch.setattr(JsSubject, "boot", refuse_to_boot)
    draft = infer_profile(write_plugin("// A telegram bot."))
    assert set(draft.start_errors.values()) == {"cannot boot"}


def test_doctor_uses_one_process_for_all_hosts(write_plugin, process_ids):
    assert main(["doctor", str(write_plugin("export function apply() {}")), "--host=remote", "--host=events"]) == 0
    assert (len(process_ids), len(set(process_ids))) == (2, 1)


def test_doctor_prints_hint_for_pending_apply_once(dshsim, write_plugin):
    plugin = write_plugin("export const apply = () => new Promise(() => {});")
    run = dshsim("doctor", plugin, "--host=remote", "--host=events")
    assert (run.exit_code, run.output.count('checks.off = ["activation"]')) == (1, 1)


def test_rejected_apply_fails_even_with_activation_check_off(dshsim, write_plugin):
    source = "export const apply = () => new Promise((_, reject) => setTimeout(reject, 5000, new Error('late')));"
    run = dshsim("doctor", write_plugin(source, 'checks.off = ["activation"]'), "--host=remote")
    assert (run.exit_code, "fails to activate: Error: late" in run.output) == (1, True)


def test_host_restart_abandons_pending_apply(open_world, write_plugin):
    source = "export const apply = () => new Promise(() => console.log('report 1'));"
    plugin = write_plugin(source, 'checks.off = ["activation"]')
    world = open_world(plugin)
    world.restart_host()
    assert get_reports(world) == [1, 1]


def test_bot_patterns_cover_every_channel_with_valid_identity_keys():
    assert {patterns.channel for patterns in BOT_PATTERNS} == set(CHANNELS)
    for patterns in BOT_PATTERNS:
        with contextlib.closing(Kernel(0)) as kernel:
            channel = load_channel_class(patterns.channel)(kernel)
            assert patterns.credential_patterns.keys() <= channel.bot_identity.keys()


def test_init_writes_placeholders_for_undetected_settings(dshsim, write_plugin):
    plugin = write_plugin("import 'telegram-sdk-that-is-not-installed';")
    run = dshsim("init", plugin)
    assert run.exit_code == 3
    assert run.output.count("Cannot find package 'telegram-sdk-that-is-not-installed'") == len(SHAPES)
    assert "FILL IN: how the plugin reads bot.token" in (plugin / "dshsim.toml").read_text()
    assert read_profile(plugin)["channels"] == {"telegram": {}}


def test_init_reports_unsimulated_api_used_during_probing(dshsim, write_plugin):
    source = build_bot_source("", "config.token && ctx.get('goals').create()", "true")
    plugin = declare_dsh_range(write_plugin(source), OLDEST_RELEASES_RANGE)
    run = dshsim("init", plugin)
    assert run.exit_code == 3
    assert '\n# config.token = "{{ bot.token }}"' in (plugin / "dshsim.toml").read_text()
    assert "most likely setup: the plugin used goals.create" in run.output
    assert "a limit of dshsim, not the plugin: the plugin used goals.create" in run.output


def test_init_without_bot_claims_no_channel_and_stores_entry_option(dshsim, write_plugin):
    plugin = write_plugin("throw new Error('wrong entry');")
    (plugin / "host.mjs").write_text("export function apply() {}")
    run = dshsim("init", plugin, "--entry=host.mjs")
    assert (run.exit_code, "dshsim run" in run.output) == (0, False)
    assert "\n      - run: dshsim run" not in (plugin / GENERATED_FILES[2]).read_text()
    assert read_profile(plugin) == {"plugin": {"entry": "host.mjs"}, "claims": {}, "setup": {}}


def test_init_writes_empty_overlay_for_built_in_profile(dshsim, tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib" / "index.js").touch()
    (tmp_path / "package.json").write_text(json.dumps({"name": "@xmanrui/dsh-im", "version": "1.0.2"}))
    assert dshsim("init", ".").exit_code == 0
    assert read_profile(tmp_path) == {}
    assert '# words.approve = "批准"' in (tmp_path / "dshsim.toml").read_text()


@pytest.mark.parametrize("role", ["hand-over", "resume", "mcp"])
def test_init_generates_passing_first_feature_for_other_roles(dshsim, tmp_path, role):
    shutil.copytree(ROLES.get_role(role).reference_directory, tmp_path / "plugin")
    commands = [line.split()[1:] for line in dshsim("init", "plugin").output.splitlines() if "    dshsim run" in line]
    assert commands == [["run", "plugin", "--features", "plugin/features"], ["run", "plugin"]]
    assert list(dshsim(*commands[0], "--host=format-v3").get_case_values("verdict").values()) == ["passed"]


def test_init_does_not_overwrite_files(dshsim, write_plugin):
    plugin = write_plugin("")
    for name in GENERATED_FILES:
        (plugin / name).parent.mkdir(parents=True, exist_ok=True)
        (plugin / name).write_text("# user content")
    run = dshsim("init", plugin)
    assert (run.exit_code, run.output.count("which is there already")) == (0, 3)
    assert [(plugin / name).read_text() for name in GENERATED_FILES] == ["# user content"] * 3


def test_doctor_prints_repeated_error_once(dshsim, write_plugin):
    run = dshsim("doctor", write_plugin("import { missing } from 'node:fs';"), "--host=remote", "--host=events")
    assert (run.exit_code, run.output.count("SyntaxError")) == (1, 1)
    assert "events: failed, as on remote" in run.output


def test_init_with_invalid_plugin_path_exits_with_code_2(dshsim, write_plugin, tmp_path):
    (tmp_path / "a.tgz").touch()
    conflicting_plugin = write_plugin("", profile="")
    (conflicting_plugin / "features").touch()
    expected_messages = {
        "absent": "no such plugin",
        "a.tgz": "cannot be written into",
        conflicting_plugin: "first.feature",
    }
    for plugin, expected_message in expected_messages.items():
        run = dshsim("init", plugin)
        assert (run.exit_code, expected_message in run.output) == (2, True)


def test_init_without_node_writes_no_files(dshsim, write_plugin, monkeypatch):
    monkeypatch.setenv("DSHSIM_NODE", "absent")
    plugin = write_plugin("")
    run = dshsim("init", plugin)
    assert (run.exit_code, "need Node" in run.output) == (3, True)
    assert not (plugin / "dshsim.toml").exists()
