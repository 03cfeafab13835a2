"""A no-op plugin for reproducing bugs in DSH itself, so that no failure can be caused by the plugin."""


def apply(ctx: object, config: object) -> None:
    pass
