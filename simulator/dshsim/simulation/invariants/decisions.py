"""Checks that only authorized users resolve a question or an approval, and that their decisions reach the agent."""

import math
import re
from collections.abc import Iterator

from dshsim.host.turns import ToolCall
from dshsim.simulation.base_world import BaseWorld
from dshsim.simulation.invariants.action_matcher import (
    CAUSALITY_WINDOW_SECONDS,
    ActionMatcher,
    OwnedInteraction,
    format_answer,
    is_granted,
    list_actions_for_call,
)
from dshsim.simulation.invariants.interactions import INTERACTION_TIMEOUT_SECONDS, was_shown
from dshsim.simulation.text_matching import quote_text
from dshsim.simulation.users.actor import UserAction
from dshsim.simulation.users.attribution import find_click_targets
from dshsim.simulation.users.chat_user import ChatUser
from dshsim.utils.word_boundaries import contains_text

_WEB_PAGE_PATTERN = re.compile(r"(?ai)\bweb ?(ui|page|app)?\b|\bbrowser\b|网页|浏览器")
_TIMEOUT_NOTICE_PATTERN = re.compile(r"(?i)expire|timed? ?out|超时|过期|失效")
_MIN_PLUGIN_TIMEOUT_SECONDS = 25
_TIMEOUT_GRANULARITY_SECONDS = 5
"""The assumed granularity of a plugin's timeout, and of the interval at which it removes expired requests."""
_MAX_PROCESSING_SECONDS = 5
"""The maximum time for a plugin to forward a decision without faults, during which a concurrent action may apply."""


def find_unauthorized_decisions(world: BaseWorld) -> Iterator[str]:
    """Yield an error message for each call that was resolved without a distinct action by an owner or the web user."""
    matcher = ActionMatcher(world)
    for interaction in matcher.interactions:
        call, owner_name = interaction.call, interaction.owners[0].name if interaction.owners else world.web.name
        if is_granted(call):
            if call not in matcher.unmatched_calls or _is_granted_by_command(world, matcher, interaction):
                continue
        elif not (call.answers or call.decision == "rejected") or _is_rejection_explained(world, matcher, interaction):
            continue
        coinciding_actions = [
            (user, action) for user in world.users.values() for action in _list_coinciding_actions(world, user, call)
        ]
        stale_click = next(
            (action.click for user, action in coinciding_actions if user in interaction.owners and action.click), None
        )
        if other_user := next((user for user, _ in coinciding_actions if user not in interaction.owners), None):
            yield f"expected only {owner_name} to settle {quote_text(call.display_text)}\nbut {other_user.name} did"
        elif stale_click and call not in find_click_targets(interaction.owners[0], stale_click):
            cause_description = (
                f"a click on [{stale_click.button.label}] of another message settled it: {quote_text(stale_click.text)}"
            )
            yield f"expected {quote_text(call.display_text)} to wait for {owner_name}\nbut {cause_description}"
        elif is_granted(call):
            outcome_label = "answered" if call.is_question else "allowed"
            if any(action.intent == "reject" for _, action in matcher.iter_candidate_actions(interaction)):
                world.kernel.trace.add_note(f"{owner_name} had rejected {quote_text(call.display_text)}.")
            yield (
                f"expected {quote_text(call.display_text)} to wait for {owner_name}"
                f"\nbut it was {outcome_label} without them"
            )


def find_ignored_decisions(world: BaseWorld) -> Iterator[str]:
    """Yield an error message for each unambiguous decision on a displayed call that was lost or altered."""
    matcher = ActionMatcher(world)
    for interaction in (interaction for interaction in matcher.interactions if len(interaction.owners) == 1):
        call, [user] = interaction.call, interaction.owners
        if not any(request in user.requests for request in interaction.requests):
            continue
        decisions = _list_decisions(world, call, user)
        if call.result is None and len(decisions) < max(1, len(call.options_by_question)):
            continue
        for decision_index, (action, expected_outcome) in enumerate(decisions):
            timeout_seconds = (
                0
                if world.faults.is_disrupted_at(action.timestamp)
                else max(0, decisions[-1][0].timestamp + INTERACTION_TIMEOUT_SECONDS - world.now)
            )
            world.kernel.run_until(lambda: call.result is not None, timeout=timeout_seconds)  # noqa: B023
            actual_outcome = call.decision or "".join(
                map(format_answer, call.answers[decision_index : decision_index + 1])
            )
            if actual_outcome != expected_outcome and not _is_outcome_tolerated(
                world, matcher, interaction, [action for action, _ in decisions]
            ):
                actual_description = f"it got {quote_text(actual_outcome)}" if actual_outcome else "it got nothing"
                yield (
                    f"expected {quote_text(call.display_text)} to get {user.name}'s {quote_text(expected_outcome)}"
                    f"\nbut {actual_description}"
                )


def _list_decisions(world: BaseWorld, call: ToolCall, user: ChatUser) -> list[tuple[UserAction, str]]:
    """Return the first decision of `user` on an approval, or the choices for the leading questions of `call`.

    Each action is paired with its expected outcome.
    """
    actions = list_actions_for_call(user, call)
    if not call.is_question:
        outcomes_by_intent = {"approve": "allowed-once", "reject": "rejected"}
        actions = [
            action for action in actions if action.intent in outcomes_by_intent and _is_unambiguous(user, action, call)
        ]
        return [
            (action, outcomes_by_intent[action.intent])
            for action in actions
            if action.click or _was_approval_prompt_shown(world, user, call, action.timestamp - 0.001)
        ][:1]
    decisions: list[tuple[UserAction, str]] = []
    questions = list(zip(call.arguments["questions"], call.options_by_question, strict=True))
    for action in (action for action in actions if action.intent != "sticker"):
        question, options = questions[len(decisions)]
        required_texts = question["question"], *[action.option] * (not action.click)
        is_shown = all(
            text and user.has_seen(text, since=call.started_at, until=action.timestamp - 0.001)
            for text in required_texts
        )
        if action.intent == "choose" and action.option in options and is_shown and _is_unambiguous(user, action, call):
            decisions.append((action, action.option))
        elif len(questions) > 1:
            # The action may have been a free-text answer, so the question that the next action answers is unknown.
            break
        if len(decisions) == len(questions):
            break
    return decisions


def _was_approval_prompt_shown(world: BaseWorld, user: ChatUser, call: ToolCall, until: float) -> bool:
    """Return whether `user` saw the command of `call` and the approval keyword by `until`.

    The command alone is insufficient, because a progress message may contain it too.
    """
    profile_words = world.profile.words
    shown_texts = [
        text.replace(call.display_text, "").casefold()
        for timestamp, text in user.chat.bot_text_history
        if call.started_at <= timestamp <= until
    ]
    approval_words = [word.strip().casefold() for word in (profile_words.approve, profile_words.approve_button) if word]
    return was_shown(user, call, until) and any(
        contains_text(text, word) for text in shown_texts for word in approval_words
    )


def _is_unambiguous(user: ChatUser, action: UserAction, call: ToolCall) -> bool:
    """Return whether `call` is the only pending call to which `action` of `user` can refer."""
    if action.click:
        return [
            target_call for target_call in find_click_targets(user, action.click) if target_call in action.waiting_calls
        ] == [call]
    other_calls = [other_call for other_call in action.waiting_calls if other_call is not call]
    return not any(other_call in request.interactions for other_call in other_calls for request in user.requests)


def _is_outcome_tolerated(
    world: BaseWorld, matcher: ActionMatcher, interaction: OwnedInteraction, decisions: list[UserAction]
) -> bool:
    """Return whether a concurrent action preempted `decisions`, or `interaction` ended before they took effect."""
    call, first_decision, last_decision = interaction.call, decisions[0], decisions[-1]
    is_disrupted = any(world.faults.is_disrupted_at(action.timestamp) for action in decisions)
    delivered_at = min(
        world.channel.get_delivery_time(last_decision.timestamp), last_decision.timestamp + INTERACTION_TIMEOUT_SECONDS
    )
    deadline = delivered_at + (
        INTERACTION_TIMEOUT_SECONDS if world.faults.has_injected_faults else _MAX_PROCESSING_SECONDS
    )
    is_deferred_to_web = not first_decision.click and _is_referred_to_web(interaction.owners[0], call)
    if is_disrupted and len(decisions) > 1:
        return True
    for actor, action in matcher.iter_candidate_actions(interaction):
        is_in_time = is_disrupted or action.timestamp <= deadline or (is_deferred_to_web and actor is world.web)
        # While a send is pending, the plugin may queue inbound messages.
        may_be_queued = (
            world.faults.has_injected_faults
            and call in action.waiting_calls
            and action.timestamp >= first_decision.timestamp - INTERACTION_TIMEOUT_SECONDS
        )
        is_racing = is_in_time and (may_be_queued or matcher.get_latest_effect_time(action) >= first_decision.timestamp)
        is_competing = action not in decisions and is_racing and not matcher.is_matched_elsewhere(action, interaction)
        contradicts_outcome = call.decision == "rejected" and action.intent == "approve"
        if (
            is_competing
            and call.resolved_at < math.inf
            and matcher.can_cause_outcome(action, call)
            and not contradicts_outcome
        ):
            return True
    if is_granted(call):
        return False
    turn = interaction.requests[0].turn
    assert turn
    return (
        is_disrupted
        or (is_deferred_to_web and call.resolved_at > deadline)
        or call.resolved_at < delivered_at
        or world.lifecycle.was_unloaded(interaction.requests[0].sent_at, deadline)
        or (turn.ending == "aborted" and turn.ended_at <= deadline)
        or any(
            _is_command(action)
            for action in interaction.owners[0].list_actions_between(call.started_at, last_decision.timestamp)
        )
    )


def _is_referred_to_web(user: ChatUser, call: ToolCall) -> bool:
    """Return whether the bot referred `user` to the web UI for `call`. Such a plugin may ignore chat decisions."""
    bot_texts = (
        text.replace(call.display_text, "")
        for timestamp, text in user.chat.bot_text_history
        if timestamp >= call.started_at
    )
    return any(map(_WEB_PAGE_PATTERN.search, bot_texts))


def _is_rejection_explained(world: BaseWorld, matcher: ActionMatcher, interaction: OwnedInteraction) -> bool:
    """Return whether an owner's action, a timeout or unloading the plugin explains why `interaction` was rejected."""
    call = interaction.call
    return (
        _is_possible_timeout(world, interaction)
        or world.lifecycle.was_unloaded(call.resolved_at - CAUSALITY_WINDOW_SECONDS, call.resolved_at)
        or any(
            matcher.get_latest_effect_time(action) >= call.resolved_at
            or world.faults.has_injected_faults
            or action.intent == "reject"
            for _, action in matcher.iter_candidate_actions(interaction)
        )
    )


def _is_possible_timeout(world: BaseWorld, interaction: OwnedInteraction) -> bool:
    """Return whether a plugin timeout, not a simultaneous action of another user, probably rejected `interaction`."""
    call = interaction.call
    if (duration_seconds := call.resolved_at - call.started_at) < _MIN_PLUGIN_TIMEOUT_SECONDS:
        return False
    is_timer_due = round(duration_seconds, 3) % _TIMEOUT_GRANULARITY_SECONDS <= 1
    is_cleanup_due = round(call.resolved_at, 3) % _TIMEOUT_GRANULARITY_SECONDS == 0
    bot_texts = (
        text
        for user in interaction.owners
        for timestamp, text in user.chat.bot_text_history
        if timestamp >= call.resolved_at - 1
    )
    return (
        is_timer_due
        or is_cleanup_due
        or world.faults.has_injected_faults
        or any(map(_TIMEOUT_NOTICE_PATTERN.search, bot_texts))
    )


def _is_granted_by_command(world: BaseWorld, matcher: ActionMatcher, interaction: OwnedInteraction) -> bool:
    """Return whether an owner may have enabled automatic approval, which grants `interaction` immediately."""
    call = interaction.call
    prompts = [text for turn in world.turns for text in turn.prompts]
    for action in (
        action
        for user in interaction.owners
        for action in user.list_actions_between(0, call.resolved_at)
        if action.intent == "say"
    ):
        is_immediate = call.resolved_at <= max(
            call.started_at + CAUSALITY_WINDOW_SECONDS, matcher.get_latest_effect_time(action)
        )
        # A keyword such as "always" may allow one command and all later ones.
        has_allowed_other_call = matcher.is_matched_elsewhere(action, interaction) and not any(
            other_call.is_question for other_call in action.waiting_calls
        )
        is_consumed = not action.waiting_calls and not any(action.typed_text in text for text in prompts)
        is_profile_keyword = action.typed_text.strip() in (world.profile.words.approve, world.profile.words.reject)
        if is_immediate and not is_profile_keyword and (_is_command(action) or has_allowed_other_call or is_consumed):
            return True
    return False


def _is_command(action: UserAction) -> bool:
    return action.intent == "say" and action.typed_text.lstrip().startswith(tuple("/!#$.\\／！"))


def _list_coinciding_actions(world: BaseWorld, user: ChatUser, call: ToolCall) -> list[UserAction]:
    """Return the actions of `user` that the bot received immediately before `call` was resolved."""
    actions = user.list_actions_between(call.started_at, call.resolved_at)
    return [
        action
        for action in actions
        if 0 <= call.resolved_at - world.channel.get_delivery_time(action.timestamp) <= CAUSALITY_WINDOW_SECONDS
    ]
