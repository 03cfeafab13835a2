"""The `attachments` service, which stores images by the SHA-256 hash of their content."""

import hashlib
import re
from typing import Any

from dshsim.cordis import FrozenObject, JsError, Json, Service, create_not_simulated_error, returns_promise
from dshsim.host.simulated.js_messages import create_undefined_property_error, throw_if_aborted
from dshsim.host.simulated.runtime import HostRuntime
lazy from dshsim.host.simulated.services import images

_MEDIA_TYPES = ["image/png", "image/jpeg", "image/webp", "image/gif"]
_METADATA_KEYS = ("mediaType", "width", "height", "bytes")


def _create_attachment_error(message: str, error_code: str) -> JsError:
    return JsError(message, name="AttachmentError", code=error_code)


class AttachmentService(Service):
    def __init__(self, runtime: HostRuntime) -> None:
        super().__init__(*runtime.get_host_object_args("attachments"))
        self._traits = runtime.traits
        self._saved_images = runtime.storage.attachments

    @property
    def image_limits(self) -> FrozenObject:
        image_limits = self._traits.image_limits
        return FrozenObject(
            maxImageBytes=image_limits.max_image_bytes,
            maxImagesPerMessage=20,
            maxMessageImageBytes=image_limits.max_message_bytes,
            maxImagePixels=image_limits.max_pixels,
            maxImageDimension=image_limits.max_dimension,
            mediaTypes=_MEDIA_TYPES,
        )

    @returns_promise
    def validate_image(self, image: Json) -> None:
        self._validate_and_normalize_image(image)

    @returns_promise
    def save_image(self, image: Json) -> Json:
        metadata, image_bytes = self._validate_and_normalize_image(image)
        attachment_id = f"sha256:{hashlib.sha256(image_bytes).hexdigest()}"
        self._saved_images[attachment_id] = metadata, image_bytes
        file_name = re.sub(r"(?s:.*[/\\])|[\x00-\x1f\x7f]", "", image.get("name", "")).strip()[:255]
        return {"attachmentId": attachment_id, **metadata, **({"name": file_name} if file_name else {})}

    @returns_promise
    def read_image(self, ref: Any, signal: object = None) -> Json:
        throw_if_aborted(signal)
        attachment_id = str(ref.get("attachmentId")) if isinstance(ref, dict) else ""
        if not re.fullmatch("sha256:[a-f0-9]{64}", attachment_id):
            raise _create_attachment_error("Attachment reference is invalid.", "INVALID_ATTACHMENT_REF")
        if attachment_id not in self._saved_images:
            raise _create_attachment_error("Attachment object is missing.", "ATTACHMENT_NOT_FOUND")
        metadata, image_bytes = self._saved_images[attachment_id]
        if any(ref.get(key) != metadata[key] for key in _METADATA_KEYS):
            raise _create_attachment_error(
                "Stored attachment metadata does not match its reference.", "ATTACHMENT_CORRUPT"
            )
        return {"ref": ref, "data": image_bytes}

    def _validate_and_normalize_image(self, image: Json) -> tuple[Json, bytes]:
        image_bytes, image_limits = image.get("data"), self._traits.image_limits
        if image_bytes is None:
            raise create_undefined_property_error("byteLength")
        if not isinstance(image_bytes, bytes | str):
            raise create_not_simulated_error("an image whose data is no Uint8Array")
        if isinstance(image_bytes, bytes) and len(image_bytes) > image_limits.max_image_bytes:
            raise _create_attachment_error("Image exceeds the configured byte limit.", "IMAGE_TOO_LARGE")
        if image_bytes == b"":
            raise _create_attachment_error("Image is empty.", "INVALID_IMAGE")
        try:
            parsed_image = images.AttachmentImage(image_bytes if isinstance(image_bytes, bytes) else b"")
            if parsed_image.pixel_count > image_limits.max_pixels:
                raise _create_attachment_error(
                    "Image exceeds the configured decoded-pixel limit.", "IMAGE_TOO_MANY_PIXELS"
                )
            if parsed_image.max_dimension > image_limits.max_dimension:
                raise _create_attachment_error(
                    "Image exceeds the configured per-side pixel limit.", "IMAGE_DIMENSION_TOO_LARGE"
                )
            parsed_image.decode_pixels()
        except images.DECODE_ERRORS:
            raise _create_attachment_error("Unsupported or malformed image data.", "INVALID_IMAGE") from None
        if parsed_image.media_type != image.get("mediaType"):
            raise _create_attachment_error("Declared image type does not match its bytes.", "IMAGE_TYPE_MISMATCH")
        return (
            parsed_image.normalize_image()
            if self._traits.normalizes_images
            else (parsed_image.metadata, parsed_image.data)
        )
