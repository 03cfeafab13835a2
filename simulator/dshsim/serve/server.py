"""Assembles the channels, the host and the control API, and forwards a real port to each."""

from collections.abc import Sequence

from dshsim.channels import load_channel_class
from dshsim.channels.channel import Channel
from dshsim.cordis import Json
from dshsim.cordis.local_context import LocalContext
from dshsim.host.host import PORT, HostDirectories
from dshsim.host.shapes import SHAPES
from dshsim.host.simulated.host import SimulatedHost
from dshsim.kernel import Kernel
from dshsim.kernel.http_server import serve_http
from dshsim.kernel.network import LOOPBACK
from dshsim.loader.temporary_directories import TemporaryDirectories
from dshsim.serve.control_api import ControlApi
from dshsim.serve.port_forwarder import PortForwarder
from dshsim.serve.queued_model import QueuedModel

_CONTROL_HOST = "control.dshsim.invalid"


class SimulationServer:
    def __init__(self, kernel: Kernel, channel_names: Sequence[str], host_name: str, first_port: int) -> None:
        self._kernel = kernel
        self._channels: list[Channel] = [load_channel_class(channel_name)(kernel) for channel_name in channel_names]
        self._host_name = host_name
        self._model = QueuedModel()
        self._port_forwarder = PortForwarder(kernel, first_port)
        self._temporary_directories = TemporaryDirectories()
        self._endpoint_info: Json = {}

    async def start(self) -> None:
        serve_http(
            self._kernel, _CONTROL_HOST, 80, ControlApi(self.get_info, self._channels, self._model).handle_request
        )
        control_address = await self._port_forwarder.forward_port(_CONTROL_HOST, 80)
        self._endpoint_info = {"control": f"http://{control_address}", "host": await self._start_host()}
        for channel in self._channels:
            for service_host in channel.hosts:
                channel.origins_by_host[service_host] = await self._port_forwarder.forward_port(
                    service_host, 443, tls=True
                )
        await self._port_forwarder.start_serving()

    def get_info(self) -> Json:
        info_by_channel = {
            channel.name: {
                "bot": dict(channel.bot_identity),
                "origins": channel.origins_by_host,
                "listening": channel.is_listening,
            }
            for channel in self._channels
        }
        return {**self._endpoint_info, "channels": info_by_channel}

    def close(self) -> None:
        self._port_forwarder.close()
        self._temporary_directories.close()

    async def _start_host(self) -> Json:
        directories, shape, ctx = self._temporary_directories, SHAPES[self._host_name], LocalContext(self._kernel)
        directories.reset({})
        host = SimulatedHost(
            self._kernel, HostDirectories(directories.home, directories.dsh_home, directories.workspace), shape
        )
        host.model = self._model
        await host.start(ctx, {}, {})
        base_url = f"http://{await self._port_forwarder.forward_port(LOOPBACK, PORT)}"
        login_url = ctx.get("connection").authenticated_url(base_url) if shape.traits.needs_cookie else None
        return {"name": self._host_name, "url": base_url, "login": login_url, "workspace": str(directories.workspace)}
