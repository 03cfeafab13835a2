"""The reference IM bridge: a plugin that connects the chats of a chat service to DSH sessions."""
