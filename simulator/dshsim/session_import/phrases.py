"""Formats the parts of a recording as the step phrases that script the agent."""

from collections.abc import Iterator

from dshsim.host.script import Ask
from dshsim.session_import.maskers import TextMasker
from dshsim.session_import.recording import RecordedCall, RecordedFailure, TextOrSize
from dshsim.session_import.text_size import TextSize
from dshsim.utils.gherkin_text import format_json_line, format_quoted_list, format_step_duration, quote_field


def format_text_argument(masker: TextMasker, text: TextOrSize) -> str:
    return str(text) if isinstance(text, TextSize) else quote_field(masker.mask_term(text))


def format_model_error_step(masker: TextMasker, failure: RecordedFailure, duration_seconds: float) -> str:
    message_argument = format_text_argument(masker, failure.message)
    return (
        f"the model will refuse with status {failure.status} and {message_argument}"
        f" after {format_step_duration(duration_seconds)}"
    )


def format_tool_call_steps(masker: TextMasker, call: RecordedCall, duration_seconds: float) -> Iterator[str]:
    arguments_json = format_json_line(masker.mask_arguments(call.name, call.arguments))
    yield f"the agent will call {quote_field(masker.mask_tool_name(call.name))} with {arguments_json}"
    if call.approval_reason is not None:
        reason_argument = quote_field(masker.mask_approval_reason(call.approval_reason))
        yield f"the agent will need approval for the call, because {reason_argument}"
    result_argument = format_text_argument(masker, call.result)
    yield (
        f"the agent will get {'the error ' * call.has_failed}{result_argument}"
        f" after {format_step_duration(duration_seconds)}"
    )


def format_question_steps(masker: TextMasker, ask: Ask) -> Iterator[str]:
    for question_index, question in enumerate(ask.questions):
        options_label = "multiple choice" if question.multi_select else "options"
        options_clause = (
            f" with the {options_label} {format_quoted_list(list(map(masker.mask_term, question.options)))}"
            if question.options
            else ""
        )
        yield (
            f"the agent will {'also ' * bool(question_index)}ask {format_text_argument(masker, question.question)}"
            f"{options_clause}"
        )
        if question.header:
            yield f"the agent will give the question the header {format_text_argument(masker, question.header)}"
        for label, description in question.descriptions.items():
            yield (
                f"the agent will describe the option {format_text_argument(masker, label)}"
                f" as {format_text_argument(masker, description)}"
            )
