"""Slack's Web API, with Socket Mode."""

from dshsim.channels.slack.service import Slack

CHANNEL = Slack

__all__ = ["Slack"]
