"""QQ's error responses."""

from dshsim.channels.wire.http import ApiError

MALFORMED_REQUEST_CODE = 40011000

_ERRORS_BY_CODE = {
    11241: (401, "wrong token"),
    11244: (401, "token not exist or expire"),
    22006: (400, "消息类型与内容不匹配"),
    40007: (404, "已经提交的消息内容不可修改"),
    50001: (500, "服务内部错误"),
    50002: (429, "rate limit exceeded"),
    100016: (200, "invalid appid or secret"),
    MALFORMED_REQUEST_CODE: (400, "请求数据异常"),
    40034005: (400, "回复消息msg_id已过期"),
    40034011: (400, "无效的markdown内容"),
    40034024: (400, "请求参数msg_id无效或越权"),
    40034025: (400, "请求参数event_id无效"),
    40034029: (400, "按钮参数错误"),
    40034100: (400, "主动消息发送超过频控限制"),
    40034105: (400, "主动消息发送失败，无权限"),
    40034128: (400, "被动回复时间或者次数超过限制"),
    40054005: (400, "消息被去重，请检查请求msgseq"),
    40054007: (400, "消息长度超限"),
    40064004: (400, "已超出消息撤回时限"),
}


def build_api_error(error_code: int, detail: str = "", *, status: int | None = None) -> ApiError:
    """Return the response for `error_code`. `detail` appears only in the trace; `status` overrides the default."""
    default_status, message = _ERRORS_BY_CODE[error_code]
    body = {"message": message, "code": error_code, "err_code": error_code, "trace_id": f"{error_code:032x}"}
    return ApiError(f"{error_code} {message}" + (f" ({detail})" if detail else ""), status or default_status, body)
