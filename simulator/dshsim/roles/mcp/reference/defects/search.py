"""Defects in session search."""

from dshsim.cordis import JsError, Json
from dshsim.roles.mcp.reference.defects.registry import register_defect
from dshsim.roles.mcp.reference.session_searcher import SessionSearcher


@register_defect("index-error-leaks")
class _PropagatesIndexError(SessionSearcher):
    """Only a disabled index causes the fallback to scanning, so enabling the index can make every search fail."""

    def record_fallback(self, error: JsError) -> None:
        if error.properties.get("code") != "SESSION_QUERY_SEARCH_DISABLED":
            raise error
        super().record_fallback(error)


@register_defect("index-never-used")
class _AlwaysScans(SessionSearcher):
    """The logs are scanned even if the host's index is available."""

    async def search_index(self, query: str) -> dict[str, str]:
        raise JsError("not tried")


@register_defect("backend-misreported")
class _MisreportsBackend(SessionSearcher):
    """The status reports the index backend after a fallback to scanning."""

    def record_fallback(self, error: JsError) -> None:
        self.backend_status = {"backend": "index"}


@register_defect("total-is-hits")
class _ReportsHitCountAsTotal(SessionSearcher):
    """The scanned-session counts contain the number of hits."""

    def build_response(self, hits: list[Json], scanned_count: int, args: Json) -> Json:
        return super().build_response(hits, len(hits), args)


@register_defect("index-total-is-hits")
class _ReportsIndexHitCountAsTotal(SessionSearcher):
    """With the index backend, the scanned-session counts contain the number of hits, and no hit is demoted."""

    def demote_boilerplate(self, hits: list[Json]) -> list[Json]:
        return hits if self.backend_status["backend"] == "index" else super().demote_boilerplate(hits)

    def build_response(self, hits: list[Json], scanned_count: int, args: Json) -> Json:
        return super().build_response(
            hits, len(hits) if self.backend_status["backend"] == "index" else scanned_count, args
        )


@register_defect("limit-is-scan-depth")
class _UsesLimitAsScanDepth(SessionSearcher):
    """The result limit also limits the number of scanned sessions, so hits are silently omitted."""

    def get_scan_depth(self, args: Json) -> int:
        return int(args.get("limit", 20))


@register_defect("boilerplate-ranks-first")
class _NeverDemotes(SessionSearcher):
    """Hits in a preamble that all sessions share are ranked first."""

    def demote_boilerplate(self, hits: list[Json]) -> list[Json]:
        return hits


@register_defect("boilerplate-needs-80-percent")
class _HighBoilerplateThreshold(SessionSearcher):
    """A passage must occur in 80% of the hits to be classified as boilerplate, instead of the documented 60%."""

    min_boilerplate_ratio = 0.8


@register_defect("boilerplate-needs-equal-text")
class _RequiresEqualSnippets(SessionSearcher):
    """Snippets that differ after a long common prefix are not treated as similar."""

    min_common_prefix_ratio = 1.0


@register_defect("boilerplate-overeager")
class _LowBoilerplateThreshold(SessionSearcher):
    """Two of four hits with a short common prefix are already demoted as boilerplate."""

    min_hit_count, min_boilerplate_ratio, min_common_prefix_ratio = 4, 0.5, 0.3


@register_defect("boilerplate-dropped")
class _DropsBoilerplate(SessionSearcher):
    """Hits classified as boilerplate are removed instead of ranked last."""

    def demote_boilerplate(self, hits: list[Json]) -> list[Json]:
        return [hit for hit in super().demote_boilerplate(hits) if not hit.get("boilerplate")]


@register_defect("noise-filter-stuck-on")
class _AlwaysDemotes(SessionSearcher):
    """The noise filter cannot be disabled, so the original order is unavailable."""

    async def search_sessions(self, args: Json) -> Json:
        return await super().search_sessions({**args, "filter_noise": True})
