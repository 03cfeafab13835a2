"""Tests of duplicate detection, button selection and seeded fake data."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dshsim import UsageError
from dshsim.channels.chat import Button, Message
from dshsim.simulation.fake_data import FakeDataGenerator
from dshsim.simulation.text_matching import DISTINCTIVE_LENGTH, strip_layout
from dshsim.simulation.users.buttons import find_button
from dshsim.simulation.users.duplicate_detector import DuplicateDetector

LONG_TEXT = FakeDataGenerator("seed").generate_text("Chinese", length=3000)
HYPOTHESIS_SETTINGS = settings(derandomize=True, max_examples=50, deadline=None, database=None)


def find_duplicate_part(text, chat_texts, source_texts):
    return DuplicateDetector().find_duplicate_part(text, chat_texts, lambda: source_texts)


@given(st.integers(20, len(LONG_TEXT) - 20))
@HYPOTHESIS_SETTINGS
def test_resent_part_is_detected_as_duplicate(split_index):
    assert find_duplicate_part(LONG_TEXT, [LONG_TEXT[: split_index + 20], LONG_TEXT[split_index:]], [LONG_TEXT])
    assert find_duplicate_part(LONG_TEXT, [LONG_TEXT[:split_index], LONG_TEXT], [LONG_TEXT])


def test_text_that_occurs_twice_in_the_sources_is_not_a_duplicate():
    assert find_duplicate_part("Done.", ["Done.", "Done."], ["Done."]) == "Done."
    assert find_duplicate_part("Done.", ["Done.", "Done."], ["Done.", "Say Done."]) is None


@given(
    st.lists(
        st.lists(st.sampled_from([LONG_TEXT[:30], LONG_TEXT[10:50], LONG_TEXT[45:60], "…"]), max_size=3), max_size=6
    )
)
@HYPOTHESIS_SETTINGS
def test_reused_detector_agrees_with_a_new_detector(chat_states):
    detector, text = DuplicateDetector(), LONG_TEXT[:60]
    for chat_texts in chat_states:
        assert detector.find_duplicate_part(text, chat_texts, lambda: [text]) == find_duplicate_part(
            text, chat_texts, [text]
        )


def test_single_occurrence_is_not_a_duplicate_even_without_a_source():
    assert find_duplicate_part(LONG_TEXT, [LONG_TEXT], []) is None


@pytest.mark.parametrize(
    ("labels", "names", "competing_names", "expected_label"),
    [
        (["Allow always", "✅ allow"], ["Allow"], ["Deny"], "✅ allow"),
        (["Don't allow", "Allow this time"], ["Allow"], ["Don't"], "Allow this time"),
        (
            ["1. pre-production", "2. production"],
            ["production", "9"],
            ["pre-production", "production"],
            "2. production",
        ),
        (["1", "2"], ["blue", "2"], ["red", "blue"], "2"),
        (["Help"], ["blue", "2"], ["red", "blue"], None),
    ],
)
def test_find_button_returns_the_best_matching_label(labels, names, competing_names, expected_label):
    button_match = find_button([create_message(labels)], names, competing_names)
    assert (button_match and button_match[1].label) == expected_label


def test_find_button_raises_on_ambiguous_labels():
    with pytest.raises(UsageError, match="matches several buttons"):
        find_button([create_message(["Allow once", "Allow always"])], ["Allow"], ["Deny"])


def create_message(labels):
    return Message(1, None, "", 0, 0, tuple(Button(label, label) for label in labels))


def test_fake_persons_and_text_depend_only_on_the_seed():
    generator, same_seed_generator, other_seed_generator = (
        FakeDataGenerator("1"),
        FakeDataGenerator("1"),
        FakeDataGenerator("2"),
    )
    same_seed_generator.generate_person("Bo")
    assert (generator.generate_person("Ann"), generator.generate_text()) == (
        same_seed_generator.generate_person("Ann"),
        same_seed_generator.generate_text(),
    )
    assert generator.generate_text() != other_seed_generator.generate_text()
    assert {generator.generate_person(f"P{number}").display_name.isascii() for number in range(20)} == {True, False}


@HYPOTHESIS_SETTINGS
@given(st.lists(st.lists(st.sampled_from([LONG_TEXT[:30], LONG_TEXT[10:60], LONG_TEXT[100:140]]), max_size=3)))
def test_reused_detector_agrees_with_a_count_of_the_latest_chat(chat_revisions):
    detector, text = DuplicateDetector(), LONG_TEXT[:140]
    source_text = strip_layout(text)
    ngrams = [
        source_text[offset : offset + DISTINCTIVE_LENGTH] for offset in range(len(source_text) - DISTINCTIVE_LENGTH + 1)
    ]
    for revision in chat_revisions:
        chat_texts = [*map(strip_layout, revision)]
        has_duplicate = any("".join(chat_texts).count(ngram) > 1 for ngram in ngrams)
        assert bool(detector.find_duplicate_part(text, chat_texts, lambda: [text])) == has_duplicate
