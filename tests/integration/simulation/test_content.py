"""Generated content is realistic and seeded, and the content checks distinguish a lossless plugin from a lossy one."""

import contextlib
import json
import re
import subprocess
import sys

import pytest

from dshsim import Say
from dshsim.channels.chat import Button, Message
from dshsim.errors import SubjectFault
from dshsim.explore.shrinker import shrink_failure
from dshsim.kernel.word_lists import RESERVED_WORDS
from dshsim.profile.schema import WordsSection
from dshsim.roles.chat.reference.conversation import Conversation
from dshsim.roles.registry import ROLES
from dshsim.settings import Settings
from dshsim.simulation.content import CONTENT_KINDS, ContentGenerator
from dshsim.simulation.fake_data import FakeDataGenerator
from dshsim.simulation.matrix_entry import MatrixEntry
from dshsim.simulation.users.option_buttons import find_option_button
from dshsim.simulation.worker_context import WorkerContextRegistry
from dshsim.steps.trial import OPTION_MARKUP, QUESTION_MARKUP, TrialRunner
from tests.support.scenarios import run_steps


def generate_all_content_kinds(seed):
    fake_data = FakeDataGenerator(seed)
    generator = ContentGenerator(fake_data)
    texts = [fake_data.generate_text(language, length=3000) for language in ("English", "Chinese")]
    texts += [fake_data.generate_person(f"P{number}").display_name for number in range(20)]
    texts += [generator.generate_short_reply(language) for language in ("English", "Chinese")]
    texts += [generator.generate_reply(CONTENT_KINDS), generator.generate_request(), generator.generate_command(400)]
    return "\n".join(texts)


@pytest.mark.parametrize("seed", ["1", "2", "3"])
def test_generated_text_has_no_reserved_word_or_failure_pattern(seed):
    text = generate_all_content_kinds(seed)
    assert set(re.findall("[a-z]+", text.lower())) & RESERVED_WORDS - {"all"} == set()
    assert [word for word in RESERVED_WORDS if not word.isascii() and word in text] == []
    assert not re.search(WordsSection().failure, text)


def test_generated_text_avoids_the_words_and_patterns_of_the_profile():
    words = WordsSection(approve="Fine", reject="/leave {{ text }}", cancel="我们", failure="(?i)los[es]|问题")
    pattern = r"(?i)\bfine\b|\bleave\b|我们|los[es]|问题"
    for fake_data, expected_count in (FakeDataGenerator("1"), 6), (FakeDataGenerator("1", words), 0):
        text = fake_data.generate_text(length=40_000) + fake_data.generate_text("Chinese", length=5000)
        assert len({match.lower() for match in re.findall(pattern, text)}) == expected_count


def test_profile_pattern_that_matches_any_text_is_ignored():
    assert (
        FakeDataGenerator("1", WordsSection(failure=".", progress="")).generate_text()
        == FakeDataGenerator("1").generate_text()
    )


def test_content_is_identical_in_another_process_and_faker_stays_usable():
    source = """if True:
        from dshsim.simulation.fake_data import FakeDataGenerator
        from dshsim.simulation.content import ContentGenerator
        fake_data = FakeDataGenerator("1")
        print(fake_data.generate_person("Ann"), ContentGenerator(fake_data).generate_request())
        import faker
        assert faker.Faker("zh_CN").address()
    """
    output = subprocess.check_output([sys.executable, "-c", source], text=True)
    fake_data = FakeDataGenerator("1")
    assert output == f"{fake_data.generate_person('Ann')} {ContentGenerator(fake_data).generate_request()}\n"


def test_reply_has_all_special_characters_and_request_fits_a_discord_message():
    generator = ContentGenerator(FakeDataGenerator("1"))
    reply = generator.generate_reply(CONTENT_KINDS)
    expected_fragments = [
        *"<>&_*~|\\[]()#+-={}.!`",
        "$&",
        "%s",
        "<at>",
        "<@U1>",
        "@everyone",
        "C:\\Users",
        "\u200d",
        "\u0301",
    ]
    assert [part for part in expected_fragments if part not in reply] == []
    assert max(len(generator.generate_request()) for _ in range(50)) < 1900


@pytest.mark.parametrize(
    ("labels", "options", "option", "expected_label"),
    [
        (["C++", "C#", "C"], ["C++", "C#", "C"], "C", "C"),
        (["1. C++", "2. C#", "3. C", "Cancel"], ["C++", "C#", "C"], "C", "3. C"),
        (["1", "2", "4", "8"], ["1", "2", "4", "8"], "4", "4"),
        (["1", "2", "3", "4"], ["1", "2", "4", "8"], "4", "3"),
        (
            ["Deploy to sta…", "Deploy to pro…"],
            ["Deploy to staging", "Deploy to production"],
            "Deploy to production",
            "Deploy to pro…",
        ),
        (["main-next", "main"], ["main", "main-next"], "main", "main"),
        (["Help"], ["red", "blue"], "blue", None),
    ],
)
def test_find_option_button_returns_the_button_of_the_option(labels, options, option, expected_label):
    message = Message(1, None, "\n".join(options), 0, 0, tuple(Button(label, label) for label in labels))
    match = find_option_button([message], options, option, str(options.index(option) + 1))
    assert (match and match[1].label) == expected_label


@pytest.fixture
def transform_prompts(monkeypatch):
    """Make the reference bridge submit the prompt `transform(text)` in place of each request `text`."""
    original_send_prompt = Conversation.send_prompt

    def install_transform(transform):
        monkeypatch.setattr(
            Conversation, "send_prompt", lambda self, text, mode: original_send_prompt(self, transform(text), mode)
        )

    return install_transform


REQUEST_TEXT = 'Why does this loop never end?\n    while a < b:  print("x_y")\nIt ran until yesterday.'


@pytest.mark.parametrize(
    "transform",
    [lambda text: json.dumps({"message": text}, ensure_ascii=False), lambda text: f"<message>\n{text}\n</message>"],
)
def test_wrapped_request_passes(open_world, transform_prompts, transform):
    transform_prompts(transform)
    world = open_world()
    world.user("Ann").send(Say("The bound is off by one."), text=REQUEST_TEXT)
    world.user("Ann").expect_reply()
    world.finish_case()


@pytest.mark.parametrize(
    ("transform", "expected_message"),
    [
        (lambda text: text.replace("<", "&lt;"), r'but "    while a < b: .*" arrived as "    while a &lt; b: '),
        (lambda text: text.partition("\n")[0], r'arrived as "p never end\?"'),
        (lambda text: text.replace("_", ""), r"x_y.* arrived as .*xy"),
        (lambda text: f"{text}\n[object Object]", r'the plugin added "\[object Object\]"'),
        (lambda text: f"From: undefined\n{text}", 'the plugin added ": undefined"'),
    ],
)
def test_corrupted_request_fails_the_requests_check(open_world, transform_prompts, transform, expected_message):
    transform_prompts(transform)
    world = open_world()
    world.user("Ann").send(text=REQUEST_TEXT)
    with pytest.raises(SubjectFault, match=f'(?s)to reach the agent intact.*{expected_message}.*the check "requests"'):
        world.finish_case()


def test_turn_start_step_reports_a_corrupted_request(open_world):
    with pytest.raises(SubjectFault, match=r"had reached the agent garbled: .*&b=2.* arrived as .*&amp;b=2"):
        run_steps(
            open_world(defect="escapes-request"), "Ann sends a request with pasted code", "Ann's turn has started"
        )


def test_request_may_keep_slack_link_syntax(open_world, transform_prompts):
    transform_prompts(lambda text: re.sub(r"https://\S+", r"<\g<0>>", text))
    world = open_world(channel=("slack",))
    run_steps(
        world, "the agent will say something", "Ann sends a request with pasted code", "Ann sees the whole reply, once"
    )
    assert "<https://example.com/" in world.turns[0].prompts[0]
    world.finish_case()


def test_command_prefix_may_be_removed(open_world, transform_prompts):
    transform_prompts(lambda text: text.removeprefix("!ask "))
    world = open_world()
    world.user("Ann").send(text=f"!ask {REQUEST_TEXT}")
    world.finish_case()
    assert [turn.prompts for turn in world.turns] == [[REQUEST_TEXT]]


def test_request_split_by_the_chat_client_arrives_intact(open_world):
    world = run_steps(open_world(), "Ann has talked to the agent before")
    world.user("Ann").send(text=world.text(length=5000))
    world.finish_case()
    assert len(world.turns) == 3


LONG_COMMAND_STEPS = (
    "the agent will need approval to run a script of 4200 characters",
    "Ann sends a request",
    "Ann cannot allow a command that is truncated without notice",
)


@pytest.mark.parametrize(
    ("text", "can_decide", "expected_message"),
    [
        ("Allow cd ~/app && git diff…?", True, None),
        ("Please decide this in the web page.", False, None),
        ("Allow cd ~/app && git diff?", True, "they saw neither, and could allow it"),
        ("", False, "the chat had no new message"),
    ],
)
def test_long_command_may_be_marked_truncated_or_delegated_to_the_web_page(
    open_world, monkeypatch, text, can_decide, expected_message
):
    if can_decide:
        monkeypatch.setattr(Conversation, "format_approval", lambda self, request: text)
    else:
        monkeypatch.setattr(Conversation, "show_interaction", lambda self, pending: self.send(text))
    with pytest.raises(SubjectFault, match=expected_message) if expected_message else contextlib.nullcontext():
        run_steps(open_world(), *LONG_COMMAND_STEPS).finish_case()


@pytest.mark.parametrize(
    ("defect", "expected_steps"),
    [
        ("strips-indentation", ("the agent will say something with source code", "Ann sends a request")),
        ("escapes-request", ("Ann sends a request with pasted code",)),
    ],
)
def test_shrinking_keeps_only_the_content_that_causes_the_failure(defect, expected_steps):
    request_step = "Ann sends a request with pasted code"
    script_steps = [
        f'the agent will ask "Plan{QUESTION_MARKUP}?" with the options "red{OPTION_MARKUP}" and "blue"',
        "the agent will take 8 seconds to say something with source code",
    ]
    answer_steps = [f'Ann chooses "red{OPTION_MARKUP}"', "20 seconds pass"] if defect == "strips-indentation" else []
    with contextlib.closing(WorkerContextRegistry(ROLES, Settings(defect=defect))) as worker_contexts:
        trial_runner = TrialRunner(ROLES.steps, worker_contexts.main_context)
        failure = trial_runner.replay_steps(
            MatrixEntry("api-proxy", "telegram"), [*script_steps, request_step, *answer_steps]
        )
        assert shrink_failure(trial_runner, failure, lambda: False).steps == (*expected_steps, "every check holds")


def test_stripped_markup_fails_a_short_command_and_is_not_a_truncation(open_world):
    run_steps(open_world(defect="strips-markup-characters"), *LONG_COMMAND_STEPS).finish_case()
    world = open_world(defect="strips-markup-characters")
    run_steps(world, "the agent will need approval to run a script of 400 characters", "Ann sends a request")
    with pytest.raises(SubjectFault, match="it was not in the chat"):
        world.user("Ann").expect_approval()
    assert re.search(r'/tmp/\w+" it should have "_\w+\.txt', world.kernel.trace.notes[-1])
