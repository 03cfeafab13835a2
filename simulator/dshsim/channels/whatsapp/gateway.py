"""The connection lifecycle: login, stanza dispatch and disconnection."""

from functools import partial

from dshsim.channels.channel import Channel
from dshsim.channels.whatsapp.device import LinkedDevice
from dshsim.channels.whatsapp.directory import ACCOUNT, BOT_DEVICE_ID, SERVER_DOMAIN, ContactDirectory
from dshsim.channels.whatsapp.inbox import WhatsAppInbox
from dshsim.channels.whatsapp.messages import WhatsAppMessageHandler
from dshsim.channels.whatsapp.nodes import Node
from dshsim.channels.whatsapp.queries import build_query_handlers
from dshsim.channels.whatsapp.signal_decryptor import SignalDecryptor
from dshsim.channels.whatsapp.transports import JsonTransport, LoginRequest, NoiseTransport, StanzaTransport
from dshsim.channels.wire.decoding import MalformedInputError
from dshsim.channels.wire.http import ApiCall, HttpApi, Route

_NO_RESPONSE_TAGS = ("presence", "chatstate", "ib")


class WhatsAppGateway(HttpApi):
    def __init__(
        self, channel: Channel, device: LinkedDevice, directory: ContactDirectory, inbox: WhatsAppInbox
    ) -> None:
        super().__init__(channel)
        self._device = device
        self._inbox = inbox
        self._rng = channel.kernel.get_rng(channel.name)
        self._decryptor = SignalDecryptor(self._rng)
        self._query_handlers = build_query_handlers(directory, self._decryptor)
        self._message_handler = WhatsAppMessageHandler(channel, directory)
        self._active_transport: StanzaTransport | None = None
        self.serve_routes(
            channel.hosts[0],
            Route("GET", "/ws/chat", self._handle_noise_connection),
            Route("GET", "/dshsim-only/json", self._handle_json_connection),
        )

    def unlink_device(self) -> None:
        """Revoke the device's credentials and close its connection with stream error 401."""
        self._device.is_linked = False
        if self._active_transport:
            conflict_node = Node("conflict", {"type": "device_removed"})
            self._close_connection(
                self._active_transport,
                "the device was unlinked",
                Node("stream:error", {"code": "401"}, [conflict_node]),
            )

    async def _handle_noise_connection(self, call: ApiCall) -> None:
        await self._run_receive_loop(NoiseTransport(await call.upgrade_to_websocket(), self._decryptor, self._rng))

    async def _handle_json_connection(self, call: ApiCall) -> None:
        await self._run_receive_loop(JsonTransport(await call.upgrade_to_websocket()))

    async def _run_receive_loop(self, transport: StanzaTransport) -> None:
        close_idle_connection = partial(
            self._close_connection, transport, "the device has gone quiet", Node("xmlstreamend")
        )
        reset_idle_timeout = transport.socket.start_idle_timeout(
            self.channel.get_limit("idle_time"), close_idle_connection
        )
        async for raw_frame in transport.socket:
            reset_idle_timeout()
            try:
                for login_or_stanza in transport.receive(raw_frame):
                    if isinstance(login_or_stanza, LoginRequest):
                        self._handle_login(transport, login_or_stanza)
                    elif transport.socket.is_open:
                        self._dispatch_stanza(transport, login_or_stanza)
            except MalformedInputError as error:
                self._close_connection(transport, str(error), Node("stream:error", {}, [Node("xml-not-well-formed")]))

    def _handle_login(self, transport: StanzaTransport, login_request: LoginRequest) -> None:
        has_valid_credentials = (str(login_request.username), login_request.static_key) == (
            ACCOUNT.phone,
            self._device.noise_key.public_bytes,
        )
        if login_request.username is None:
            self.channel.halt_unmodelled("pairing by QR code (give the plugin bot.creds as its creds.json)")
            transport.socket.close()
        elif not (has_valid_credentials and self._device.is_linked):
            self._close_connection(transport, "401: not a linked device", Node("failure", {"reason": "401"}))
        else:
            if self._active_transport:
                stream_error = Node("stream:error", {}, [Node("conflict", {"type": "replaced"})])
                self._close_connection(self._active_transport, "replaced by a newer connection", stream_error)
            self._active_transport = transport
            self.channel.record_trace("logs the device in")
            lid = ACCOUNT.format_jid(use_lid=True, device_id=BOT_DEVICE_ID)
            transport.send(Node("success", {"t": str(self.channel.kernel.unix_ms // 1000), "lid": lid}))
            if not login_request.passive:
                transport.socket.start_job(partial(self._inbox.attach_transport, transport))

    def _dispatch_stanza(self, transport: StanzaTransport, stanza: Node) -> None:
        if stanza.tag == "message":
            # Use a kernel task, not a socket job: a received message is delivered even if the connection closes.
            self.channel.kernel.spawn_task(self._message_handler.handle_stanza(transport, stanza))
        elif stanza.tag == "iq":
            self._handle_query(transport, stanza)
        elif stanza.tag in ("receipt", "ack"):
            self._handle_receipt(transport, stanza)
        elif stanza.tag in _NO_RESPONSE_TAGS:
            self.channel.record_trace(" ".join(node.tag for node in (stanza, *stanza.children[:1])), is_routine=True)
        else:
            self.channel.halt_unmodelled(f"<{stanza.tag[:100]}> stanza")

    def _handle_receipt(self, transport: StanzaTransport, stanza: Node) -> None:
        for node in stanza, *stanza.find_all("list", "item"):
            self._inbox.acknowledge_message(node.attrs.get("id", ""))
        if stanza.tag == "receipt":
            transport.send(Node("ack", {"class": "receipt", "id": stanza.attrs.get("id", "")}))

    def _handle_query(self, transport: StanzaTransport, query: Node) -> None:
        if query.attrs.get("type") not in ("get", "set"):
            return
        query_name = " ".join([query.attrs.get("xmlns", ""), *(child.tag for child in query.children[:1])])
        if query_name == "passive active":
            self._send_query_response(transport, query, query_name, [])
            transport.socket.start_job(partial(self._inbox.attach_transport, transport))
        elif query_name == "md remove-companion-device":
            self._send_query_response(transport, query, query_name, [])
            self.unlink_device()
        elif query_name in self._query_handlers:
            self._send_query_response(transport, query, query_name, self._query_handlers[query_name](query))
        else:
            self.channel.halt_unmodelled(f'query "{query_name[:100]}"')

    def _send_query_response(
        self, transport: StanzaTransport, query: Node, query_name: str, response_nodes: list[Node]
    ) -> None:
        is_error = bool(response_nodes) and response_nodes[0].tag == "error"
        if is_error:
            self.channel.record_rejection(query_name, response_nodes[0].attrs["text"])
        else:
            self.channel.record_trace(f"{query_name} → ok", is_routine=True)
        attrs = {"id": query.attrs.get("id", ""), "from": query.attrs.get("to", SERVER_DOMAIN)}
        transport.send(Node("iq", attrs | {"type": "error" if is_error else "result"}, response_nodes))

    def _close_connection(self, transport: StanzaTransport, reason: str, final_stanza: Node) -> None:
        if transport.socket.is_open:
            self.channel.record_rejection("connection", reason)
            transport.send(final_stanza)
            transport.socket.close()
