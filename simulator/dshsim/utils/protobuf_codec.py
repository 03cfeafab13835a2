"""Protobuf messages as dataclasses, which msgspec can also convert to JSON. The codec is Google's runtime."""

import functools
from dataclasses import dataclass
from typing import Any, cast, get_args, get_origin, get_type_hints

import msgspec
from google.protobuf import descriptor_pb2, descriptor_pool, message, message_factory

_FieldDescriptor = descriptor_pb2.FieldDescriptorProto
_SCALAR_TYPES = {
    bool: _FieldDescriptor.TYPE_BOOL,
    bytes: _FieldDescriptor.TYPE_BYTES,
    int: _FieldDescriptor.TYPE_UINT64,
    str: _FieldDescriptor.TYPE_STRING,
}
_DESCRIPTOR_POOL = descriptor_pool.DescriptorPool()


@dataclass(frozen=True)
class Field:
    """A protobuf field number, as in `Annotated[str | None, Field(1)]`."""

    number: int


class BaseMessage:
    """The base of a dataclass whose `bytes()` is its proto2 encoding: every field that is not None, zeros included."""

    def __bytes__(self) -> bytes:
        fields = msgspec.to_builtins(self, builtin_types=[bytes])
        return _build_runtime_class(cast(type, type(self)))(**fields).SerializeToString()


def decode_message[M: BaseMessage](message_type: type[M], encoded_message: bytes) -> M:
    """Decode `encoded_message` as `message_type`. Raise `ValueError` if it is invalid."""
    try:
        fields = _convert_to_builtins(_build_runtime_class(cast(type, message_type)).FromString(encoded_message))
        return msgspec.convert(fields, message_type)
    except message.DecodeError, msgspec.ValidationError:
        raise ValueError(f"not a protobuf {message_type.__name__}") from None


def _convert_to_builtins(value: Any) -> Any:
    if not isinstance(value, message.Message):
        return value
    return {
        field.name: list(map(_convert_to_builtins, field_value))
        if field.is_repeated
        else _convert_to_builtins(field_value)
        for field, field_value in value.ListFields()
    }


@functools.cache
def _build_runtime_class(message_type: type) -> type[message.Message]:
    message_name, package = message_type.__name__, message_type.__module__
    file_descriptor = descriptor_pb2.FileDescriptorProto(name=f"{package}.{message_name}.proto", package=package)
    field_descriptors = file_descriptor.message_type.add(name=message_name).field
    for field_name, annotation in get_type_hints(message_type, include_extras=True).items():
        declared_type, field_metadata = get_args(annotation)
        field_label = (
            _FieldDescriptor.LABEL_REPEATED if get_origin(declared_type) is list else _FieldDescriptor.LABEL_OPTIONAL
        )
        field_descriptor = field_descriptors.add(name=field_name, number=field_metadata.number, label=field_label)
        value_type, *_ = get_args(declared_type) or [declared_type]
        if value_type in _SCALAR_TYPES:
            field_descriptor.type = _SCALAR_TYPES[value_type]
        else:
            nested_descriptor = _build_runtime_class(value_type).DESCRIPTOR
            field_descriptor.type, field_descriptor.type_name = (
                _FieldDescriptor.TYPE_MESSAGE,
                f".{nested_descriptor.full_name}",
            )
            if nested_descriptor.file.name not in file_descriptor.dependency:
                file_descriptor.dependency.append(nested_descriptor.file.name)
    _DESCRIPTOR_POOL.Add(file_descriptor)
    return message_factory.GetMessageClass(_DESCRIPTOR_POOL.FindMessageTypeByName(f"{package}.{message_name}"))
