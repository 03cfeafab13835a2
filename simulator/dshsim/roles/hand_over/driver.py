"""The driver of the hand-over role, which composes the parts of `world.hand_over`."""

from dshsim.errors import NotApplicable
from dshsim.host.script import Action, Say, Script
from dshsim.roles.hand_over import invariants
from dshsim.roles.hand_over.assertions import LatestHandOverAssertions
from dshsim.roles.hand_over.cards import HandOverCardDriver
from dshsim.roles.hand_over.feature_flags import FeatureName, require_features
from dshsim.roles.hand_over.lineage import LineageTracker
from dshsim.roles.hand_over.log_follower import LogFollower
from dshsim.roles.hand_over.notes import HandOverNotesDriver
from dshsim.roles.hand_over.offers import OfferTracker
from dshsim.roles.hand_over.panel import PluginPanelClient
from dshsim.roles.hand_over.profile import HandOverSection
from dshsim.roles.hand_over.sessions import HandOverSessionDriver
from dshsim.simulation.base_world import BaseWorld


class HandOverDriver:
    """The driver of the hand-over role, exposed as `world.hand_over`."""

    def __init__(self, world: BaseWorld) -> None:
        if (profile := world.profile.get_section(HandOverSection)) is None:
            raise NotApplicable("the profile has no [hand_over]")
        log_follower = LogFollower(world.temporary_directories.dsh_home / profile.log_file, profile.log)
        self.timings = profile.timings
        self.panel = PluginPanelClient(world, profile)
        self.offers = offer_tracker = OfferTracker(world, self.panel, log_follower)
        self.lineage = LineageTracker(world, profile, offer_tracker)
        self.sessions = HandOverSessionDriver(world, self.lineage)
        self.notes = HandOverNotesDriver(world, profile, self.sessions)
        self.cards = HandOverCardDriver(
            world, profile, self.panel, log_follower, offer_tracker, self.lineage, self.sessions, self.notes
        )
        self.latest = LatestHandOverAssertions(
            world, profile, self.panel, log_follower, offer_tracker, self.lineage, self.sessions, self.notes
        )
        self._world = world
        self._profile = profile
        self._markers = profile.marks
        self._scripts: dict[str, Script] = {}

    def require_features(self, *features: FeatureName) -> None:
        """Raise `NotApplicable` if the profile disables one of `features`."""
        require_features(self._profile, *features)

    def script_ritual(self, *script: Action) -> None:
        """Set `script` as the agent's response to the ritual. The default writes the plan and the ledger."""
        self.require_features("ritual")
        self._world.lifecycle.require_not_started("script the ritual")
        self._scripts[self._markers.ritual] = script

    def script_new_sessions(self, *script: Action) -> None:
        """Set `script` as the agent's response to the opening message of each new session."""
        self._world.lifecycle.require_not_started("script the new sessions")
        self._scripts[self._markers.opening] = script

    def start_tracking(self) -> None:
        """Register the scripts and the invariant check, and start tracking new sessions."""
        # The opening message quotes earlier requests. Its empty script prevents their scripts from running again.
        default_scripts: dict[str, Script] = {
            self._markers.ritual: [*self.notes.calls(), Say("Done.")],
            self._markers.opening: (),
        }
        for marker, script in (default_scripts | self._scripts).items():
            self._world.host.model.add_script(marker, script)
        self.lineage.start_tracking()
        self._world.final_checks.append(
            lambda: invariants.check_invariants(self._world, self._profile, self.lineage, self.offers, self.panel)
        )

    def expect_recovery(self) -> None:
        """Wait until all cooldowns expire, then assert that a session with a full context window gets a card."""
        pause_seconds = max(
            self.panel.cooldown_minutes * 60, self.lineage.timeout, self.timings.rejection_pause_seconds
        )
        self._world.web.drain_turns()
        self._world.wait(self.lineage.timeout + pause_seconds)
        self.sessions.discard_session("other")
        self.sessions.fill_to_level("other", 1)
        self.cards.expect("other")
