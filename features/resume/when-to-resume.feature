@for:resume
Feature: When to resume
  A turn that the model's failure cut short is resumed, once, after a grace in which a person may step in.

  Scenario: A failed turn is resumed after the grace, once
    When a turn fails with each transient error
    Then the plugin resumes each of them
    And the plugin sends nothing more

  Scenario: A turn that completes is left alone
    Given the agent will say something
    When the web user sends a request
    Then the plugin sends nothing

  Scenario: A turn that DSH's own retries save is left alone
    Given the model will fail 2 times with status 502
    And the agent will work for 20 seconds
    When the web user sends a request
    Then the plugin sends nothing

  Scenario: A turn that the user stops is left alone
    Given the agent will work for 20 seconds
    When the web user sends a request
    And the web user cancels the turn
    Then the plugin sends nothing

  Scenario: A permanent error is left alone
    When a turn fails with each permanent error
    Then the plugin sends nothing

  Scenario: The user's own message during the grace takes its place
    When a turn fails
    And the web user writes in that session during the grace
    Then the plugin sends nothing

  Scenario: Two sessions that fail together are both resumed
    When a turn fails
    And a turn fails in another session
    Then the plugin resumes each of them
    And the plugin sends nothing more

  Scenario: A message in another session changes nothing
    When a turn fails
    And the web user sends a request
    Then the plugin resumes it
