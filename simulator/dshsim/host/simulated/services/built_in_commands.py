"""The definitions of the host's built-in slash commands."""

from collections.abc import Callable

from dshsim.cordis import Json, create_not_simulated_error
from dshsim.host.traits import Traits


def create_built_in_commands(traits: Traits, switch_permission: Callable[[Json], Json]) -> list[Json]:
    """Return the command definitions for `traits`. Only /permission is simulated, by `switch_permission`."""
    feedback_description_prefix = "Record" if traits.commands_have_ids else "record"
    export_command = _create_command_definition(
        "export", "session-log-export", "Download this Session log as a ZIP archive"
    )
    feedback_command = _create_command_definition(
        "feedback", "command-feedback", f"{feedback_description_prefix} feedback about this session"
    )
    feedback_command |= {"input": {"hint": "<text>"}, "recordInput": False}
    permission_command = _create_command_definition(
        "permission", "permission-presets", "Switch the permission preset (sandbox mode + approval policy)"
    )
    permission_command |= {"input": {"hint": "<preset>"}, "handler": switch_permission}
    goal_command = _create_command_definition("goal", "command-goal", "set or view the goal for a long-running task")
    goal_command["input"] = {"hint": "[<objective>|clear|edit <objective>|pause|resume]", "images": True}
    return [export_command, feedback_command, permission_command, *[goal_command] * traits.goal_command_is_global]


def _create_command_definition(command_name: str, package_suffix: str, description: str) -> Json:
    def raise_not_simulated_error() -> None:
        raise create_not_simulated_error(f"the command /{command_name}")

    return {
        "definitionId": f"@deepseek-ai/dsh-{package_suffix}",
        "name": command_name,
        "description": description,
        "handler": raise_not_simulated_error,
    }
