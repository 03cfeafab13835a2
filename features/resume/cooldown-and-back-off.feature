@for:resume @long
Feature: Cooldown and back-off
  Two resumes in one session are at least the cooldown apart. Each that fails multiplies it, up to a ceiling.

  Scenario: A failure just before the cooldown ends is held back
    When a resume succeeds, and the next turn fails just before the cooldown ends
    Then the plugin holds back

  Scenario: A failure just after the cooldown ends is resumed
    When a resume succeeds, and the next turn fails just after the cooldown ends
    Then the plugin resumes it

  Scenario Outline: A failure just before the back-off ends is held back
    When resume number <number> fails just before its back-off ends
    Then the plugin holds back

    Examples:
      | number |
      | 1      |
      | 2      |

  Scenario: A failure just after the back-off ends is resumed
    When resume number 2 fails just after its back-off ends
    Then the plugin resumes it

  Scenario: A failure just before the ceiling is held back
    When the back-off reaches its ceiling, and a resume fails just before that
    Then the plugin holds back

  Scenario: A failure just after the ceiling is resumed
    When the back-off reaches its ceiling, and a resume fails just after that
    Then the plugin resumes it
