"""Session search through the host's index, with a fallback that scans the newest logs."""

import math
import re
from collections.abc import Sequence

from dshsim.cordis import Context, JsError, Json
from dshsim.roles.mcp.reference.responses import get_message_text, paginate_rows
from dshsim.roles.mcp.reference.session_reader import SessionReader, find_title

_SNIPPET_CONTEXT_LENGTH = 60
_SIMILARITY_KEY_LENGTH = 40
_INDEX_PAGE_SIZE = 100


class SessionSearcher:
    min_hit_count = 5
    min_boilerplate_ratio = 0.6
    min_common_prefix_ratio = 0.6

    def __init__(self, ctx: Context, session_reader: SessionReader) -> None:
        self.backend_status: Json = {"backend": "scan"}
        self.session_reader = session_reader
        self._session_query = ctx.get("sessionQuery")

    async def search_sessions(self, args: Json) -> Json:
        session_rows = (await self.session_reader.list_rows(args.get("cwd")))[: self.get_scan_depth(args)]
        try:
            snippets_by_session, self.backend_status = await self.search_index(args["query"]), {"backend": "index"}
        except JsError as error:
            self.record_fallback(error)
            snippets_by_session = await self.scan_logs(session_rows, args["query"])
        hits = [
            {"sessionId": session_row["id"], "snippet": snippets_by_session[session_row["id"]]}
            for session_row in session_rows
            if session_row["id"] in snippets_by_session
        ]
        return self.build_response(
            self.demote_boilerplate(hits) if args.get("filter_noise", True) else hits, len(session_rows), args
        )

    def get_scan_depth(self, args: Json) -> int:
        return int(args.get("scan", 50))

    def record_fallback(self, error: JsError) -> None:
        self.backend_status = {"backend": "scan", "fallbackReason": error.properties.get("code")}

    async def search_index(self, query: str) -> dict[str, str]:
        """Return the best snippet for `query` from the host's index, keyed by session id."""
        snippets_by_session: dict[str, str] = {}
        request = {"query": query, "limit": _INDEX_PAGE_SIZE}
        while True:
            page = await self._session_query.search_sessions(request)
            snippets_by_session |= {
                index_hit["header"]["id"]: index_hit["bestMatch"]["snippet"] for index_hit in page["items"]
            }
            if not page.get("nextCursor"):
                return snippets_by_session
            request["cursor"] = page["nextCursor"]

    async def scan_logs(self, session_rows: Sequence[Json], query: str) -> dict[str, str]:
        """Return a snippet around the first match of `query` in each of `session_rows`, keyed by session id."""
        query_pattern, snippets_by_session = re.compile(re.escape(query), re.IGNORECASE), {}
        for session_row, events in zip(session_rows, await self.session_reader.read_logs(session_rows), strict=True):
            searchable_texts = (*map(get_message_text, events), find_title(events)) if events else ()
            if match := next(filter(None, map(query_pattern.search, searchable_texts)), None):
                snippets_by_session[session_row["id"]] = match.string[
                    max(0, match.start() - _SNIPPET_CONTEXT_LENGTH) : match.end() + _SNIPPET_CONTEXT_LENGTH
                ]
        return snippets_by_session

    def demote_boilerplate(self, hits: list[Json]) -> list[Json]:
        """Move the `hits` that share a majority snippet to the end. Such text is assumed to be a common preamble."""
        similarity_keys = [" ".join(hit["snippet"].lower().split())[:_SIMILARITY_KEY_LENGTH] for hit in hits]
        largest_cluster_mask = max(
            ([self.is_similar(key, other_key) for other_key in similarity_keys] for key in similarity_keys),
            key=sum,
            default=[],
        )
        if len(hits) < self.min_hit_count or sum(largest_cluster_mask) / len(hits) < self.min_boilerplate_ratio:
            return hits
        marked_hits = [
            hit | {"boilerplate": is_boilerplate}
            for hit, is_boilerplate in zip(hits, largest_cluster_mask, strict=True)
        ]
        return sorted(marked_hits, key=lambda hit: hit["boilerplate"])

    def is_similar(self, key: str, other_key: str) -> bool:
        prefix_length = math.ceil(self.min_common_prefix_ratio * min(len(key), len(other_key)))
        return key[:prefix_length] == other_key[:prefix_length]

    def build_response(self, hits: list[Json], scanned_count: int, args: Json) -> Json:
        page = paginate_rows(hits, args, "results")
        remainder_fields = {"hasMore": page["truncated"], "omitted": max(0, len(hits) - page["offset"] - page["count"])}
        count_fields = dict.fromkeys(("total", "scanned", "scannedSessions"), scanned_count)
        return (
            page
            | remainder_fields
            | count_fields
            | dict.fromkeys(("matched", "matchedTotal"), len(hits))
            | self.backend_status
        )
