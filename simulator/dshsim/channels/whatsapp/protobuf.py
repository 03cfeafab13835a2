"""The protobuf messages of the Noise and Signal layers, with only the fields that the fake uses."""

from dataclasses import dataclass
from typing import Annotated

from dshsim.utils.protobuf_codec import BaseMessage, Field


@dataclass
class HandshakeHello(BaseMessage):
    ephemeral: Annotated[bytes, Field(1)] = b""
    static: Annotated[bytes | None, Field(2)] = None
    payload: Annotated[bytes | None, Field(3)] = None


@dataclass
class ClientFinish(BaseMessage):
    static: Annotated[bytes, Field(1)] = b""
    payload: Annotated[bytes, Field(2)] = b""


@dataclass
class Handshake(BaseMessage):
    client_hello: Annotated[HandshakeHello | None, Field(2)] = None
    server_hello: Annotated[HandshakeHello | None, Field(3)] = None
    client_finish: Annotated[ClientFinish | None, Field(4)] = None


@dataclass
class CertificateDetails(BaseMessage):
    serial: Annotated[int, Field(1)]
    issuer_serial: Annotated[int, Field(2)]
    key: Annotated[bytes, Field(3)]


@dataclass
class Certificate(BaseMessage):
    details: Annotated[CertificateDetails, Field(1)]
    signature: Annotated[bytes, Field(2)]


@dataclass
class CertificateChain(BaseMessage):
    leaf: Annotated[Certificate, Field(1)]
    intermediate: Annotated[Certificate, Field(2)]


@dataclass
class ClientPayload(BaseMessage):
    username: Annotated[int | None, Field(1)] = None
    passive: Annotated[bool, Field(3)] = False


@dataclass
class PreKeyMessage(BaseMessage):
    base_key: Annotated[bytes, Field(2)] = b""
    identity_key: Annotated[bytes, Field(3)] = b""
    message: Annotated[bytes, Field(4)] = b""


@dataclass
class RatchetMessage(BaseMessage):
    ratchet_key: Annotated[bytes, Field(1)] = b""
    counter: Annotated[int, Field(2)] = 0
    ciphertext: Annotated[bytes, Field(4)] = b""


@dataclass
class SenderKeyMessage(BaseMessage):
    key_id: Annotated[int, Field(1)] = 0
    iteration: Annotated[int, Field(2)] = 0
    data: Annotated[bytes, Field(3)] = b""
    """The chain key in a key distribution message, or the ciphertext in a group message."""


@dataclass
class SenderKeyDistribution(BaseMessage):
    key: Annotated[bytes, Field(2)] = b""


@dataclass
class DeviceSentMessage(BaseMessage):
    message: Annotated[bytes, Field(2)] = b""


@dataclass
class DeviceEnvelope(BaseMessage):
    """The fields of a `Message` that the receiving device processes and does not display."""

    sender_key: Annotated[SenderKeyDistribution | None, Field(2)] = None
    device_sent: Annotated[DeviceSentMessage | None, Field(31)] = None
