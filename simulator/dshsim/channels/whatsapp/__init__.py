"""WhatsApp's multi-device protocol for a linked device."""

from dshsim.channels.whatsapp.service import WhatsApp

CHANNEL = WhatsApp

__all__ = ["WhatsApp"]
