"""The simulated users: their actions, their view of a chat, and their expectations."""
