"""Tests of the manual's examples, tables, links and tutorial."""

import ast
import re
import shutil

import msgspec
import pytest

from dshsim.profile.schema import Profile
from dshsim.settings import OPTIONS
from scripts import step_pages
from tests.support.command import run_dshsim
from tests.support.manual import PAGES, extract_example, find_commands, list_code_blocks, parse_commands, read_page
from tests.support.paths import JS_BRIDGE_DIRECTORY, REPOSITORY_ROOT

PAGES_WITH_FEATURES = [
    "README.md",
    "README.zh.md",
    "docs/tutorial.zh.md",
    "docs/guides/writing-scenarios.md",
    "docs/reference/steps.zh.md",
]


def compile_excerpt(excerpt):
    """Return a pattern for the text that `excerpt` quotes, in which "…" matches anything within a line."""
    return re.compile(".*".join(map(re.escape, excerpt.strip().split("…"))))


@pytest.mark.node
def test_the_example_features_pass_with_the_example_profile(dshsim, tmp_path):
    for index, page in enumerate(PAGES_WITH_FEATURES):
        (tmp_path / f"{index}.feature").write_text(extract_example(page, "gherkin"))
    profile = extract_example("docs/reference/profiles.md", "toml")
    custom_steps = extract_example("docs/guides/writing-scenarios.md", "toml", "[steps]")
    (tmp_path / "a.toml").write_text(profile + custom_steps)
    run = dshsim("run", JS_BRIDGE_DIRECTORY, "--profile=a.toml", "--features=.", "--jobs=1")
    assert run.exit_code == 0
    passed_ids = [case_id for case_id, verdict in run.get_case_values("verdict").items() if verdict == "passed"]
    assert {int(case_id.partition("/")[0]) for case_id in passed_ids} == set(range(len(PAGES_WITH_FEATURES)))


@pytest.mark.node
@pytest.mark.slow
def test_the_tutorial_commands_give_the_documented_output(tmp_path):
    """Apply the code blocks in order. The first block, which installs dshsim and copies the plugin, is not executed."""
    (_, setup_script), *blocks = list_code_blocks(read_page("docs/tutorial.md"))
    assert f"cp -r {JS_BRIDGE_DIRECTORY.relative_to(REPOSITORY_ROOT).as_posix()} " in setup_script
    plugin_directory = shutil.copytree(
        JS_BRIDGE_DIRECTORY, tmp_path / "my-bridge", ignore=shutil.ignore_patterns("dshsim.toml")
    )
    output = ""
    for language, code in blocks:
        match language:
            case "sh":
                for line in code.splitlines():
                    [(_, *arguments)] = parse_commands(line)
                    run = run_dshsim(plugin_directory, *arguments)
                    output = run.output
                    assert run.exit_code == int(line.partition("# exit code ")[2] or 0), output
            case "text":
                assert [line for line in code.splitlines() if not compile_excerpt(line).search(output)] == [], output
            case "diff":
                old_code, new_code = (line[1:] for line in code.splitlines())
                entry_file = plugin_directory / "index.js"
                entry_file.write_text(entry_file.read_text().replace(old_code, new_code))
            case "gherkin":
                (plugin_directory / "features" / "deploy.feature").write_text(code)
            case _:
                pytest.fail(f"unsupported code block language: {language!r}")


def test_the_chinese_tutorial_has_the_same_commands_and_diff():
    english_page, chinese_page = "docs/tutorial.md", "docs/tutorial.zh.md"
    assert list(find_commands(read_page(chinese_page))) == list(find_commands(read_page(english_page)))
    assert extract_example(chinese_page, "diff") == extract_example(english_page, "diff")


def test_the_troubleshooting_messages_exist_in_the_source():
    string_literals = "\n".join(
        node.value
        for path in REPOSITORY_ROOT.glob("simulator/dshsim/**/*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
    )
    messages = re.findall(r"(?m)^\| `([^`]+)` \|", read_page("docs/troubleshooting.md"))
    fragments = [fragment.strip() for message in messages for fragment in message.split("…")]
    assert fragments
    assert [fragment for fragment in fragments if fragment not in string_literals] == []


@pytest.mark.parametrize("language", step_pages.PAGE_PATHS)
def test_the_step_reference_matches_the_generated_page(language):
    assert step_pages.PAGE_PATHS[language].read_text() == step_pages.render_page(language)


def test_only_the_step_reference_has_a_table_of_steps():
    assert [path.name for path in PAGES if "| Step | Meaning |" in path.read_text()] == ["steps.md"]


def test_every_option_and_profile_key_is_documented():
    assert {name for name in OPTIONS if f"`--{name}" not in read_page("docs/reference/commands.md")} <= {"plugin"}
    profile_keys = [
        f"{section.name}.{key}"
        for section in msgspec.structs.fields(Profile)
        for section_type in (section.type, *getattr(section.type, "__args__", ())[:1])
        for key in getattr(section_type, "__struct_encode_fields__", ())
    ]
    manual_text = "".join(path.read_text() for path in PAGES)
    assert [key for key in profile_keys if f"`{key}`" not in manual_text] == []


def list_anchors(path):
    """Return the anchors that GitHub generates for the headings of the page at `path`."""
    headings = re.findall(r"(?m)^#+ (.*)", path.read_text())
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.relative_to(REPOSITORY_ROOT).as_posix())
def test_relative_links_resolve(path):
    def is_valid_link(link):
        relative_path, _, anchor = link.partition("#")
        target = path.parent / relative_path if relative_path else path
        return target.exists() and (not anchor or anchor in list_anchors(target))

    links = re.findall(r"\]\((?!https?:)([^)]+)", path.read_text())
    assert [link for link in links if not is_valid_link(link)] == []


def test_the_index_links_to_every_page():
    pages = {path.relative_to(REPOSITORY_ROOT / "docs").as_posix() for path in REPOSITORY_ROOT.glob("docs/**/*.md")} - {
        "README.md"
    }
    assert {page for page in pages if f"({page})" not in read_page("docs/README.md")} == set()


@pytest.mark.parametrize("readme", ["README.md", "README.zh.md"])
def test_the_readme_links_to_the_index(readme):
    assert "(docs/README.md)" in read_page(readme)
