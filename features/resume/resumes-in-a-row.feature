@for:resume @long
Feature: Resumes in a row
  Every resume costs tokens, so the plugin gives up after some. A success or a person gives it a new start.

  Scenario: It stops at its limit
    Given the plugin has used up its resumes
    Then the plugin sends nothing more

  Scenario: It stops in an outage that never ends
    Then the plugin gives up on a model that fails for good

  Scenario: A success resets the count
    Given the plugin's last allowed resume has succeeded
    When a scheduled turn fails in that session
    Then the plugin resumes it

  Scenario: The user's message resets the count
    Given the plugin has used up its resumes
    When the web user writes in that session, and the turn fails
    Then the plugin resumes it

  @IN-35
  Scenario: A typed continue is not taken for the plugin's own echo
    Given the plugin has used up its resumes
    When the web user types what the plugin last sent, and the turn fails
    Then the plugin resumes it
