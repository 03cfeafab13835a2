"""Steps that apply only to a chat plugin."""

from dshsim.roles.chat.steps import controls, decisions, send_rejections

STEP_COLLECTORS = (send_rejections.step, controls.step, decisions.step)
