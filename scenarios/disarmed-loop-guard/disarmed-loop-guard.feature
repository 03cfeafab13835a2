@for:resume @IN-35
Feature: A disarmed loop guard
  The guard notes that it has tripped before it cancels, and keeps the note when it finds no agent to cancel.

  Scenario: The guard tries again
    When the agent keeps repeating its messages
    And the agent is gone when the plugin first tries to stop it
    Then the plugin stops the turn and starts it again
