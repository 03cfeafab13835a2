@for:chat
Feature: Padding
  The messages that hold a reply hold nothing else, unless the profile declares a header or footer.

  @sparse
  Scenario: A reply has no header, footer, reasoning or tool call
    Given the agent will think "The user wants the test results, so I should read the log first."
    And the agent will use a tool
    And the agent will think "The log shows no failure."
    And the agent will say "All 214 tests pass, and the release notes are ready for review."
    When Ann sends a request
    Then Ann sees the reply with nothing added

  @one-host @one-channel
  Scenario: Nothing is added where a long reply is split
    Given the agent will say 9000 characters in English
    When Ann sends a request
    Then Ann sees the reply with nothing added
