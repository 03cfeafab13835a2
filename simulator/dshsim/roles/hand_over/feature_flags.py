"""The check of `[hand_over.features]`, which makes a test case not applicable if it needs a disabled feature."""

from typing import Literal

from dshsim.errors import NotApplicable
from dshsim.roles.hand_over.profile import HandOverSection

type FeatureName = Literal["ritual", "ritual_fallback", "automatic_ledger", "log"]


def require_features(profile: HandOverSection, *features: FeatureName) -> None:
    """Raise `NotApplicable` if `profile` disables one of `features`."""
    for feature in features:
        if not getattr(profile.features, feature):
            raise NotApplicable(f"the profile has hand_over.features.{feature} = false")
