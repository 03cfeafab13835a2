"""Assertions that compare the plugin's search results with the phrases seeded in the session store."""

import string

from dshsim.cordis import JsError, Json
from dshsim.errors import NotApplicable, UpstreamLimitError, UsageError
from dshsim.host.store.generated_sessions import GeneratedSession
from dshsim.roles.mcp.call import Call, ResultSchema
from dshsim.roles.mcp.session_list import HOST_TIMEOUT_SECONDS, SessionListDriver
from dshsim.roles.mcp.tool_client import ToolClient

PREFIX_LENGTH = 60
"""The assumed maximum number of characters before a hit in a snippet."""
_PREFIX_TEXT = "by_order_of_the_operator_all_work_below_is_logged_and_checked"


class _SearchHit(ResultSchema):
    session_id: str
    snippet: str = ""
    boilerplate: bool = False


class _SearchResult(ResultSchema):
    results: list[_SearchHit]


class _PagedSearchResult(_SearchResult):
    has_more: bool
    count: int | None = None
    omitted: int | None = None


class SessionSearchDriver:
    def __init__(self, client: ToolClient, list_driver: SessionListDriver) -> None:
        self._list_driver = list_driver
        self._client = client
        self._world = client.world
        self._search_claims = client.profile.search
        self._search_arguments: Json = {}
        self._last_call: Call | None = None
        self._stored_sessions: list[GeneratedSession] | None = None
        """The cached session list from the host. Each search clears it."""
        self._shared_phrases: set[str] = set()
        """The seeded phrases that have similar surrounding text in several sessions."""
        self._shared_prefix = ""

    def seed_quotation(self, phrase: str, session_count: int) -> None:
        """Seed one passage with `phrase` as a user quotation in `session_count` sessions.

        These are true hits that resemble boilerplate.
        """
        self._seed_phrase(f"{_PREFIX_TEXT} {phrase} {_PREFIX_TEXT}", session_count)

    def seed_prefixes(self, phrase: str, session_count: int, shared_length: int) -> None:
        """Seed `phrase` in `session_count` sessions, after prefixes that share the first `shared_length` characters."""
        if not (0 < shared_length < PREFIX_LENGTH - 1 and session_count <= len(string.ascii_lowercase)):
            raise UsageError(
                f"session_count must be at most 26 and shared_length from 1 to {PREFIX_LENGTH - 2},"
                f" got {session_count} and {shared_length}"
            )
        self._shared_prefix = _PREFIX_TEXT[:shared_length]
        for letter in string.ascii_lowercase[:session_count]:
            self._seed_phrase(f"{self._shared_prefix.ljust(PREFIX_LENGTH - 1, letter)} {phrase}", 1)

    def search_sessions(self, query: str, **arguments: object) -> Call:
        if "scan" in arguments:
            self._client.require_claim(self._search_claims.scan_depth, "mcp.search.scan_depth")
        self._search_arguments, self._stored_sessions = {"query": query, **arguments}, None
        self._last_call = self._client.use("search", **self._search_arguments).wait()
        return self._last_call

    @property
    def last_call(self) -> Call:
        if self._last_call is None:
            raise UsageError("the client has not searched yet")
        return self._last_call

    def expect_all_hits(self) -> None:
        """Assert that the hits are exactly the readable sessions in the scan range that contain the query."""
        self._require_hits(self._get_hits())

    def expect_counts(self) -> None:
        """Assert that the result has correct values for `mcp.search.scanned_fields` and `mcp.search.hit_fields`."""
        claims = self._search_claims
        self._client.require_claim(claims.scanned_fields + claims.hit_fields, "mcp.search.scanned_fields or hit_fields")
        self._require_count(claims.scanned_fields, len(self._get_scanned_sessions()))
        self._require_count(claims.hit_fields, len(self._get_expected_sessions()))

    def expect_page(self, count: int) -> None:
        """Assert that the result has `count` hits, and reports the number of omitted hits correctly."""
        page, match_count = self.last_call.parse_result(_PagedSearchResult), len(self._get_expected_sessions())
        is_page_correct = len(page.results) == count and page.has_more == (match_count > count)
        self.last_call.require(
            is_page_correct and page.count in (None, count) and page.omitted in (None, match_count - count),
            f"give {count} of the {match_count} hits, and say that {match_count - count} are left",
            f"it gave {len(page.results)} with count={page.count}, omitted={page.omitted} and hasMore={page.has_more}",
        )
        self._require_count(self._search_claims.hit_fields, match_count)

    def expect_all_hits_by_paging(self) -> None:
        """Fetch the remaining pages of the latest search, and assert that all pages together have the expected hits."""
        page, hits = self.last_call.parse_result(_PagedSearchResult), self._get_hits()
        while page.has_more and page.results and len(hits) <= len(self._world.store.sessions):
            page = self._client.use("search", **self._search_arguments, offset=len(hits)).parse_result(
                _PagedSearchResult
            )
            hits += page.results
        self._require_hits(hits)

    def expect_backend(self, backend: str) -> None:
        """Assert that the `status` tool reports `backend` as the search backend."""
        self.last_call.expect_success()
        status_call = self._client.use("status")
        if status_call.field("sessionSearch.backend") == "scan" and backend == "index":
            self._require_working_index()
        status_call.require(
            status_call.field("sessionSearch.backend") == backend, f'show the search backend "{backend}"'
        )

    def expect_demoted(self) -> None:
        """Assert that no hit is missing, and that the sessions with a shared passage are marked and ranked last."""
        hits, boilerplate_ids = self._get_hits(), self._get_boilerplate_session_ids()
        self._require_hits(hits)
        boilerplate_flags = [hit.boilerplate for hit in hits]
        similar_count = sum(hit.boilerplate and hit.session_id in boilerplate_ids for hit in hits)
        self.last_call.require(
            similar_count == len(boilerplate_ids) == sum(boilerplate_flags),
            f"mark the {len(boilerplate_ids)} alike hits as boilerplate",
            f"it marked {similar_count} of them, and {sum(boilerplate_flags) - similar_count} other hits",
        )
        self.last_call.require(
            boilerplate_flags == sorted(boilerplate_flags),
            f"mark the {len(boilerplate_ids)} alike hits and put them last",
            self._describe_ranking(hits),
        )

    def expect_none_demoted(self) -> None:
        """Assert that no hit is marked as boilerplate, and that the hits are ordered newest first."""
        hits = self._get_hits()
        self._require_hits(hits)
        is_order_correct = [hit.session_id for hit in hits if not hit.boilerplate] == [
            session.id for session in self._get_expected_sessions()
        ]
        self.last_call.require(is_order_correct, "mark no hit, and put the newest first", self._describe_ranking(hits))

    def report_demotion(self) -> None:
        """Record as a measurement how many true hits with a shared passage are marked as boilerplate."""
        hits, boilerplate_ids = self._get_hits(), self._get_boilerplate_session_ids()
        marked_count = sum(hit.boilerplate and hit.session_id in boilerplate_ids for hit in hits)
        self._world.outcome.measurements.append(
            f"{marked_count} of {len(boilerplate_ids)} true hits that quote one passage are demoted"
        )

    def _seed_phrase(self, phrase: str, session_count: int) -> None:
        self._shared_phrases.add(phrase)
        self._world.store.plant(phrase, session_count)

    def _get_hits(self) -> list[_SearchHit]:
        hits = self.last_call.parse_result(_SearchResult).results
        if any(
            self._shared_prefix in hit.snippet and not hit.snippet.lstrip("…. ").startswith(self._shared_prefix)
            for hit in hits
            if self._shared_prefix
        ):
            raise NotApplicable(f"the plugin's snippets show more than {PREFIX_LENGTH} characters before a hit")
        return hits

    def _get_scanned_sessions(self) -> list[GeneratedSession]:
        if self._stored_sessions is None:
            self._stored_sessions = self._list_driver.stored_sessions
        return self._stored_sessions[: self._search_arguments.get("scan")]

    def _get_expected_sessions(self) -> list[GeneratedSession]:
        query = self._search_arguments["query"].casefold()
        readable_sessions = (session for session in self._get_scanned_sessions() if not session.is_unmigratable)
        return [
            session
            for session in readable_sessions
            if any(query in text.casefold() for text in session.planted + session.boilerplate)
        ]

    def _get_boilerplate_session_ids(self) -> set[str]:
        return {
            session.id
            for session in self._get_expected_sessions()
            if session.boilerplate or self._shared_phrases.intersection(session.planted)
        }

    def _require_count(self, field_names: list[str], expected_count: int) -> None:
        for field_name in field_names:
            actual_count = self.last_call.field(field_name)
            self.last_call.require(
                actual_count == expected_count, f"give {expected_count} as {field_name}", f"it gave {actual_count}"
            )

    def _require_hits(self, hits: list[_SearchHit]) -> None:
        actual_ids, expected_ids = (
            sorted(hit.session_id for hit in hits),
            sorted(session.id for session in self._get_expected_sessions()),
        )
        actual_description = (
            f"it gave {len(actual_ids)} hits, among which were {len(set(actual_ids) & set(expected_ids))} of them"
        )
        self.last_call.require(
            actual_ids == expected_ids, f"find the {len(expected_ids)} sessions that mention it", actual_description
        )

    def _describe_ranking(self, hits: list[_SearchHit]) -> str:
        boilerplate_ids = self._get_boilerplate_session_ids()
        hit_labels = (
            ("alike" if hit.session_id in boilerplate_ids else "own") + " (marked)" * hit.boilerplate for hit in hits
        )
        return f"their texts were, in order: {', '.join(hit_labels)}"

    def _require_working_index(self) -> None:
        async def query_host() -> None:
            await self._world.ctx.get("sessionQuery").search_sessions({"query": self._search_arguments["query"]})

        try:
            self._world.kernel.run_until_complete(query_host(), timeout=HOST_TIMEOUT_SECONDS)
        except JsError as error:
            raise UpstreamLimitError(
                f"DSH's own search fails with {error.properties.get('code')}, so no plugin can use its index."
                " The workaround is to catch SESSION_QUERY_* errors and scan the logs, as this plugin does."
            ) from None
