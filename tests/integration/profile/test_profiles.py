"""Tests of profile validation, layering, templates and built-in profiles."""

import json
import re
from pathlib import Path

import pytest

from dshsim import CouldNotRun, Say, UsageError
from dshsim.profile.layers import list_built_in_profiles, load_layered_profile
from dshsim.roles.registry import ROLES
from tests.support.paths import JS_BRIDGE_DIRECTORY
from tests.support.plugin_output import get_reports
from tests.support.plugin_sources import EMPTY_PLUGIN, find_source


@pytest.mark.parametrize(
    ("profile", "expected_message"),
    [
        ("[word]", 'unknown key "word". Did you mean "words"?'),
        ("[words]\nAprove = 'y'", 'in words: unknown key "Aprove". Did you mean "approve"?'),
        ("[channels.telegram]\nfile = {}", 'Did you mean "files"?'),
        ("[channels.telegramm]", 'Did you mean "telegram"?'),
        ("claims.hosts = ['remot']", 'Did you mean "remote"?'),
        ("claims.questions = 'no'", "in claims.questions: Expected `bool`, got `str`"),
        ("words.failure = '('", "not a regular expression"),
        ("[words", "not valid TOML"),
        ("a = " + "[" * 100_000, "nested too deeply"),
        ("setup.env.A = '{{ bott.id }}'", "'bott' is undefined"),
        ("setup.env.A = '{{ 1 +'", "unexpected"),
        ("setup.config.a = '{{ workspace | number }}'", "invalid literal for int"),
        ("plugin.wit = []", 'Did you mean "with"?'),
        ("channels.qq.env.PORT = 80", "in channels.qq.env.PORT: Expected `str`, got `int`. Put it in quotes."),
        ("channels.qq.words.rejct = 'n'", 'in channels.qq.words: unknown key "rejct". Did you mean "reject"?'),
        ("channels.qq.words.progress = 'a{9999999999}'", "in channels.qq.words: progress is not a regular"),
        ("checks.off = ['left-overs']", 'Did you mean "leftovers"?'),
        ("resume.txt = 'a'", 'in resume: unknown key "txt". Did you mean "text"?'),
        ("setup.config.a = [1]\nchannels.telegram.config.a.1 = 2", "in config.a: index 1 is out of range"),
        ("words.approve = yes", "line 1: not valid TOML"),
    ],
    ids=lambda value: value[:30],
)
def test_invalid_profile_error_names_the_file_and_the_cause(write_plugin, open_world, profile, expected_message):
    plugin = write_plugin(EMPTY_PLUGIN, profile)
    with pytest.raises(UsageError) as exc_info:
        open_world(plugin).start()
    assert str(plugin / "dshsim.toml") in str(exc_info.value)
    assert expected_message in str(exc_info.value)


def test_setup_file_outside_the_temporary_directory_is_rejected(write_plugin, open_world, tmp_path):
    outside_path = tmp_path / "outside"
    with pytest.raises(UsageError, match="outside the temporary directory"):
        open_world(write_plugin(EMPTY_PLUGIN, f"setup.files.'{outside_path}' = 'x'")).start()
    assert not outside_path.exists()


def test_profile_may_have_a_bom_and_crlf_line_endings(write_plugin):
    profile_text = (JS_BRIDGE_DIRECTORY / "dshsim.toml").read_text()
    plugin = write_plugin(EMPTY_PLUGIN)
    (plugin / "dshsim.toml").write_bytes(profile_text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert find_source(plugin).profile == find_source(JS_BRIDGE_DIRECTORY).profile


@pytest.mark.node
def test_setup_is_applied_and_reset_for_each_case(write_plugin, open_world):
    source = """
        import fs from 'node:fs';
        export const inject = ['credentials', 'sessions'];
        export async function apply(ctx, config) {
            const file = JSON.parse(fs.readFileSync(`${process.env.DSH_HOME}/own/state.json`));
            const { value } = await ctx.credentials.resolve('KEY_1');
            const observations = [config, file, value, fs.readdirSync('.'), ctx.sessions.list().length];
            console.log('report', JSON.stringify(observations));
            fs.writeFileSync('left-over', '');
        }
    """
    profile = """
        opening.session = true
        [setup]
        config = { limit = 3, since = 2026-09-01, hash = "{{ ('a' | sha256)[:8] }}" }
        credentials."KEY_{{ 1 }}" = "secret"
        files."own/state.json" = { bots = ["一"] }
    """
    plugin = write_plugin(source, profile)
    for _ in range(2):
        world = open_world(plugin)
        world.start()
        assert get_reports(world) == [
            [{"limit": 3, "since": "2026-09-01", "hash": "ca978112"}, {"bots": ["一"]}, "secret", [], 1]
        ]


@pytest.mark.node
def test_opening_commands_are_sent_before_the_first_message(open_world, tmp_path):
    profile = tmp_path / "opening.toml"
    profile.write_text(
        (JS_BRIDGE_DIRECTORY / "dshsim.toml").read_text() + "[opening]\ncommands = [\"/start {{ user_id('Ann') }}\"]"
    )
    world = open_world(JS_BRIDGE_DIRECTORY, profile=profile)
    ann = world.user("Ann")
    ann.send(Say("hello"))
    ann.expect_reply()
    assert ann.chat.messages[0].text == f"/start {world.channel.get_user_id(ann.chat.members[0])}"


@pytest.mark.node
def test_stand_in_can_be_imported_but_raises_could_not_run_when_used(write_plugin, open_world):
    source = "import make, { Bot } from 'absent-sdk'; export function apply() { setTimeout(() => new Bot(), 5000); }"
    world = open_world(write_plugin(source, "plugin.stand_ins.absent-sdk = ['default', 'Bot']"))
    world.wait(1)
    with pytest.raises(CouldNotRun, match="Bot of absent-sdk"):
        world.wait(5)


def write_dsh_im_checkout(directory, version):
    (directory / "plugin-src" / "host").mkdir(parents=True)
    (directory / "plugin-src" / "host" / "index.mjs").touch()
    (directory / "package.json").write_text(
        json.dumps({"name": "@xmanrui/dsh-im", "version": version, "main": "lib/index.js"})
    )
    return directory


def test_built_in_profile_is_selected_by_name_and_version_and_can_be_overridden(tmp_path):
    checkout = write_dsh_im_checkout(tmp_path / "known", "1.0.2")
    (checkout / "dshsim.toml").write_text("words.approve = 'yes'")
    source = find_source(checkout)
    assert (source.entry.name, source.profile.words.approve, source.profile.words.reject) == (
        "index.mjs",
        "yes",
        "拒绝",
    )
    assert (
        find_source(
            write_dsh_im_checkout(tmp_path / "newer", "99.0.0"), entry=Path("plugin-src/host/index.mjs")
        ).profile_path
        is None
    )


def test_extends_includes_the_base_of_a_versioned_profile():
    paths = list_built_in_profiles()
    for name, path in paths.items():
        for base_name in (other_name for other_name in paths if name.startswith(f"{other_name}-")):
            profile = load_layered_profile(ROLES.profile_class, path).profile
            explicitly_layered_result = load_layered_profile(ROLES.profile_class, paths[base_name], path)
            assert profile == explicitly_layered_result.profile, (name, base_name)


def test_index_overrides_one_field_and_array_replaces_all_elements(tmp_path):
    config_file, path = "integrations/dsh-qq/config.json", tmp_path / "dshsim.toml"

    def get_bots(override):
        path.write_text(f"plugin.extends = 'dsh-im-4'\n[channels.qq.files.'{config_file}']\n{override}")
        return load_layered_profile(ROLES.profile_class, path).profile.channels["qq"].files[config_file]["bots"]

    (default_bot,) = get_bots("")
    assert get_bots("bots.0.ownerUserOpenid = 'ann'") == [default_bot | {"ownerUserOpenid": "ann"}]
    assert get_bots("bots = [{ botId = 'other' }]") == [{"botId": "other"}]
    with pytest.raises(UsageError, match=r"dshsim.toml: in channels.qq.*bots: index 1 is out of range .* length 1"):
        get_bots("bots.1.botId = 'other'")
    for override, key in ("bots.botId = 'a'", "botId"), ("bots.-1.botId = 'a'", "-1"), ("bots = {0 = {}, a = 1}", "a"):
        with pytest.raises(UsageError, match=rf'dshsim.toml: in channels.qq.*bots: .* "{key}" is not an index'):
            get_bots(override)


def test_dsh_im_profile_derives_the_same_ids_as_the_plugin(tmp_path, open_world):
    world = open_world(write_dsh_im_checkout(tmp_path, "1.0.2"))
    files = world.render_template(
        world.profile.channels["telegram"].files, bot={"id": "123456", "name": "", "username": ""}
    )
    (bot,) = files["integrations/dsh-telegram/config.json"]["bots"]
    assert (bot["botId"], bot["tokenRef"]) == (
        "telegram_8d969eef6ecad3c29a3a6292",
        "DSH_TELEGRAM_BOT_TOKEN_8D969EEF6ECAD3C29A3A6292",
    )


@pytest.mark.node
def test_number_filter_yields_a_number_only_for_a_whole_json_value(write_plugin, open_world):
    source = """
        import fs from 'node:fs';
        export function apply(ctx, config) {
            const file = JSON.parse(fs.readFileSync(`${process.env.DSH_HOME}/ids.json`));
            console.log('report', JSON.stringify([config, file, process.env.ID]));
        }
    """
    profile = """
        [setup]
        config.ids = ["{{ user_id('Ann') | number }}", "{{ user_id('Ann') | int }}", "0{{ 7 | number }}"]
        files."ids.json" = { "{{ 1 | number }}" = [{ id = "{{ '-5' | number }}" }] }
        env.ID = "{{ 7 | number }}"
    """
    world = open_world(write_plugin(source, profile), channel=("telegram",))
    world.start()
    ann_id = world.render_template("{{ user_id('Ann') }}")
    assert get_reports(world) == [[{"ids": [int(ann_id), ann_id, "07"]}, {"1": [{"id": -5}]}, "7"]]


@pytest.mark.node
def test_untested_profile_is_labelled_and_only_remote_gets_the_base_url(dshsim, tmp_path):
    (tmp_path / "im" / "lib").mkdir(parents=True)
    (tmp_path / "im" / "package.json").write_text('{"name": "@xmanrui/dsh-im", "version": "4.9.0", "type": "module"}')
    (tmp_path / "im" / "lib" / "index.js").write_text("export const apply = (_, config) => console.log(config);")
    (tmp_path / "im" / "dshsim.toml").write_text("plugin.untested = true")
    run = dshsim("run", "im", "--channel=telegram", "-k", "plain-reply-arrives.1")
    assert "UNTESTED" in run.output
    assert run.results["subject"]["untested_profile"]
    hosts_with_base_url = [
        case["host"] for case in run.results["cases"] if "harnessBaseUrl" in str(case["evidence"]["timeline"])
    ]
    assert (hosts_with_base_url, len(run.results["cases"])) == (["remote"], 6)


@pytest.mark.parametrize("notice", ["⚠️ upstream refused", "❌ 429", "The turn failed."])
def test_default_failure_pattern_matches_common_notices(write_plugin, notice):
    assert re.search(find_source(write_plugin(EMPTY_PLUGIN)).profile.words.failure, notice)
