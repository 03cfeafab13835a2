"""The reference defects that violate an invariant check, which `dshsim explore` must find without a scenario."""

DEFECTS_BY_CHECK = {
    "reply": [
        "reply-sent-twice",
        "no-splitting",
        "broadcasts",
        "long-turn-delivery-lost",
        "reply-deadline",
        "no-retry",
    ],
    "progress": ["left-on-progress"],
    "requests": ["stale-pending-after-abort", "drops-while-busy", "no-deduplication"],
    "stop": ["ignores-cancel", "cancels-every-chat"],
    "asked": [
        "claims-no-interactions",
        "events-only-claim",
        "approval-scans-events",
        "prefers-stale-events",
        "snapshot-only-claim",
    ],
    "ownership": ["claims-all-interactions", "keeps-web-requests"],
    "decisions": [
        "any-reply-approves",
        "keeps-stray-replies",
        "approval-id-mismatch",
        "bystander-approves",
        "sticker-answers",
        "rejection-ignored",
    ],
    "access": ["ignores-allow-list", "stranger-stops"],
    "answers": ["expires-questions"],
    "credentials": ["logs-credentials"],
    "leftovers": ["keeps-listening"],
    "a crash": ["crashes-on-reset"],
    "serving again": ["never-reconnects"],
    "latch": ["no-continued-latch", "latch-in-memory"],
    "cooldown": ["ignores-cooldown", "resume-without-cooldown"],
    "overlap": ["old-turn-not-stopped", "queue-runs-on"],
    "successor": ["ritual-timeout-aborts", "stops-every-session"],
    "resumes": ["resume-after-stop", "resume-after-success", "resume-for-ever"],
}
DEFECTS = [defect for defects in DEFECTS_BY_CHECK.values() for defect in defects]
