@for:hand-over @IN-32 @long @each-host
Feature: dsh-auto-memory's Issue 35
  Version 2.5.3 opened the new session without cancelling the old one's turn, so both worked on the same files.

  Scenario: The old turn ends before the new session begins
    Given the agent will work for 5 minutes
    And that is what the agent does in each new session
    And the context will hold 800,000 tokens
    And the agent will work for 10 minutes, with a step every 10 seconds
    When the web user sends a request in the old session
    And the web user agrees to the hand-over
    Then the hand-over passes
    And it was round B, with the old session running
    And after 1 hour the chain has 1 link
