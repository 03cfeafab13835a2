"""Traits of the web server, workspaces and the model catalog."""

from dataclasses import dataclass

from dshsim.host.traits.definition import define_trait


@dataclass(frozen=True)
class WebTraits:
    workspace_path_is_absolute: bool = define_trait(
        "the path of a workspace must be absolute",
        False,
        "workspaceRegistry.create workspaceRegistry.resolveByPath workspaceController.create workspace/create",
    )
    workspaces_have_environments: bool = define_trait(
        "a workspace has a defaultEnvironmentId instead of a path, and accepts sessions from any directory",
        False,
        "workspace.path workspace.attachSession",
    )
    archiving_stops_session: bool = define_trait(
        "a running session cannot be archived, and an archived one runs no turn",
        False,
        "workspaceRegistry.archiveSession",
    )
    pins_sessions: bool = define_trait("sessions can be pinned", False)
    requires_complete_selection: bool = define_trait(
        "a default model is saved only with both provider and model", False, "agentDefaultModel.saveSelection"
    )
    describes_efforts: bool = define_trait("a reasoning effort has a description", False)
    presets_are_files: bool = define_trait(
        "a preset is a file with a name and a path, and an agent mounts one only once",
        True,
        "agentPresets.list agentPresets.resolve agentPresets.mount",
    )
    needs_cookie: bool = define_trait(
        "the HTTP API requires a login cookie, and the legacy methods and streams are removed", False, "/api"
    )
    routes_need_authentication: bool = define_trait(
        "a plugin's route requires the login cookie unless it has auth: 'anonymous', and rejects cross-site requests",
        False,
        "webServer.register",
    )
    has_login_page: bool = define_trait("a request for / without the cookie gets a login form", False)
    login_url_keeps_path: bool = define_trait(
        "authenticatedUrl keeps the path and query of its argument", False, "connection.authenticatedUrl"
    )
    page_lists_allowed_methods: bool = define_trait("a 405 for a path of the page has an Allow header", False)
    built_in_routes: tuple[str, ...] = define_trait(
        "the built-in routes other than the API and the web page; a trailing slash marks a prefix", ("/plugins/",)
    )
    file_routes: tuple[str, ...] = define_trait("the upload and download routes under /api", ("session.export",))
    rpc_needs_options: bool = define_trait("rpc.handle needs a third argument", True, "connection.rpc.handle")
    rpc_needs_result: bool = define_trait(
        "an rpc.handle handler that returns undefined causes status 500", False, "connection.rpc.handle"
    )
    rpc_cannot_register: bool = define_trait(
        "rpc.handle throws, because DSH's connection does not inject webServer", False, "connection.rpc.handle"
    )
