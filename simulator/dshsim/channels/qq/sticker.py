"""QQ's stickers, which are delivered as a tag in the text and a downloadable image attachment."""

import base64

from dshsim.channels.channel import Channel
from dshsim.channels.wire.decoding import Json
from dshsim.channels.wire.http import ApiCall
from dshsim.kernel.http_server import BufferedResponse

MEDIA_HOST = "multimedia.nt.qq.com.cn"

_FACE_TAG = '<faceType=6,faceId="0",ext="eyJ0ZXh0IjoiIn0=">'
_ONE_PIXEL_GIF = base64.b64decode("R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7")


def build_content(channel: Channel) -> Json:
    attachment = {
        "content_type": "image/gif",
        "filename": "sticker.gif",
        "width": 1,
        "height": 1,
        "size": len(_ONE_PIXEL_GIF),
    }
    return {
        "content": _FACE_TAG,
        "attachments": [attachment | {"url": channel.build_url("https", MEDIA_HOST, "/download?fileid=1")}],
    }


def handle_download(call: ApiCall) -> BufferedResponse:
    return BufferedResponse(body=_ONE_PIXEL_GIF, headers={"Content-Type": "image/gif"})
