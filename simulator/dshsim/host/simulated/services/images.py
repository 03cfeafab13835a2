"""Decoding of image attachments, and their normalization to the format that newer releases store."""

import io
import math
import warnings

from PIL import Image, ImageOps

from dshsim.cordis import Json

DECODE_ERRORS = (OSError, SyntaxError, ValueError, Image.DecompressionBombError)

_MAX_STORED_PIXELS, _MAX_STORED_DIMENSION, _MAX_STORED_BYTES = 2048 * 2048, 8192, 4 * 2**20
_QUALITY_LEVELS = (85, 75, 60)
_METADATA_KEYS = ("exif", "xmp", "icc_profile", "photoshop")
_PNG_BIT_DEPTH_OFFSET = 24


class AttachmentImage:
    """An image parsed from `image_bytes`. The constructor reads the header; `decode_pixels` reads the pixels."""

    def __init__(self, image_bytes: bytes) -> None:
        self.data = image_bytes
        with warnings.catch_warnings(action="ignore"):
            self._image = image = Image.open(io.BytesIO(image_bytes), formats=("PNG", "JPEG", "WEBP", "GIF"))
        # Pillow reports a JPEG with an embedded preview as MPO.
        self.media_type = f"image/{image.format}".lower().replace("mpo", "jpeg")
        self.pixel_count, self.max_dimension = image.width * image.height, max(image.size)
        self.metadata: Json = {"mediaType": self.media_type, **_get_dimensions(image), "bytes": len(image_bytes)}

    def decode_pixels(self) -> None:
        self._image.load()

    def normalize_image(self) -> tuple[Json, bytes]:
        """Return the metadata and bytes to store. Type and dimensions match DSH's; re-encoded bytes differ."""
        if self._is_normalized():
            return self.metadata, self.data
        has_alpha = self._image.has_transparency_data
        oriented_image = ImageOps.exif_transpose(self._image).convert("RGBA" if has_alpha else "RGB")
        scaled_image = oriented_image.resize(_compute_scaled_size(*oriented_image.size))
        scaled_image.info.clear()
        for quality in _QUALITY_LEVELS:
            output_buffer = io.BytesIO()
            scaled_image.save(output_buffer, "WEBP" if has_alpha else "JPEG", quality=quality, method=0)
            if output_buffer.tell() <= _MAX_STORED_BYTES:
                break
        original_fields = (
            {} if scaled_image.size == oriented_image.size else {"originalDimensions": _get_dimensions(oriented_image)}
        )
        return AttachmentImage(output_buffer.getvalue()).metadata | original_fields, output_buffer.getvalue()

    def _is_normalized(self) -> bool:
        image = self._image
        return (
            image.format != "GIF"
            and not (image.format == "WEBP" and getattr(image, "is_animated", False))
            and not (image.format == "PNG" and (self.data[_PNG_BIT_DEPTH_OFFSET] > 8 or getattr(image, "text", None)))
            and not any(image.info.get(metadata_key) for metadata_key in _METADATA_KEYS)
            and image.mode in ("RGB", "RGBA", "P")
            and len(self.data) <= _MAX_STORED_BYTES
            and self.pixel_count <= _MAX_STORED_PIXELS
            and self.max_dimension <= _MAX_STORED_DIMENSION
        )


def _get_dimensions(image: Image.Image) -> Json:
    return {"width": image.width, "height": image.height}


def _compute_scaled_size(width: int, height: int) -> tuple[int, int]:
    if width < height:
        return _compute_scaled_size(height, width)[::-1]
    max_width = min(width, _MAX_STORED_DIMENSION, math.floor(width * math.sqrt(_MAX_STORED_PIXELS / (width * height))))
    candidate_sizes = (
        (scaled_width, max(1, math.floor(scaled_width * height / width + 0.5)))
        for scaled_width in range(max_width, 0, -1)
    )
    return next(size for size in candidate_sizes if math.prod(size) <= _MAX_STORED_PIXELS)
