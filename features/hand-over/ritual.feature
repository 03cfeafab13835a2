@for:hand-over @long @each-host
Feature: The ritual
  In round B the old session first writes its plan and ledger. The plugin waits for that, but not for ever. The titles
  give the default timeouts, and the steps use the profile's.

  @AC-18 @AC-19 @AC-22
  Scenario: The ritual is queued, and its notes are stored
    Given the profile claims the ritual
    And the old session reaches 800,000 tokens
    When the web user agrees to the hand-over
    Then the hand-over passes
    And the ritual starts a turn of the old session at once
    And the agent's plan and ledger are on disk

  @AC-23 @AC-33
  Scenario: A ritual that does not end times out
    Given the profile claims that a hand-over survives a failed ritual
    And the agent will speak beyond the ritual's timeout
    And that is the agent's answer to the ritual
    And the old session reaches 800,000 tokens
    When the web user agrees to the hand-over
    Then the ritual times out as configured
    And every criterion but the ritual's holds

  @AC-20 @AC-23 @AC-33
  Scenario: Retries and an error are no answer, and the hand-over goes on after 90 seconds
    Given the profile claims that a hand-over survives a failed ritual
    And the model will keep failing with status 502
    And that is the agent's answer to the ritual
    And the old session reaches 800,000 tokens
    When the web user agrees to the hand-over
    Then the hand-over goes on without an answer to the ritual
    And the ritual's turn ends in an error after 5 retries
    And every criterion but the ritual's holds

  @AC-19
  Scenario: Files that someone else changes are no answer
    Given the profile claims that a hand-over survives a failed ritual
    And the model will keep failing with status 502
    And that is the agent's answer to the ritual
    And the old session reaches 800,000 tokens
    When the web user agrees to the hand-over
    And 5 seconds pass
    And someone else rewrites the plan and the ledger
    Then the hand-over goes on without an answer to the ritual

  @AC-19 @AC-20 @AC-33
  Scenario: The unfinished text of the stopped turn is no answer
    Given the profile claims that a hand-over survives a failed ritual
    And the model will keep failing with status 502
    And that is the agent's answer to the ritual
    And the context will hold 800,000 tokens
    And the agent will use a tool
    And the agent will take 50 seconds to say "This answer is long, and the user does not wait for its end."
    And the web user sends a request in the old session
    And 3 seconds pass
    When the web user agrees to the hand-over
    Then the old turn is interrupted
    And the hand-over goes on without an answer to the ritual

  @AC-21
  Scenario Outline: On a host that cannot show the old session's events, the files decide
    Given the profile claims that a hand-over survives a failed ritual
    And the host's sessionController.inspect <variation>
    And the old session reaches 800,000 tokens
    When the web user agrees to the hand-over
    Then the hand-over at least half passes
    And the new session is given the material that the profile claims

    Examples:
      | variation  |
      | is missing |
      | throws     |

  @AC-24
  Scenario: A slow ritual passes inside a raised timeout
    Given the ritual's timeout is at its maximum
    And the agent will speak until just before the ritual's timeout
    And the agent will write the plan and the ledger
    And that is the agent's answer to the ritual
    And the old session reaches 800,000 tokens
    When the web user agrees to the hand-over
    Then the hand-over passes

  @AC-24
  Scenario Outline: The timeout can be raised to 600 seconds, and no further
    Given the profile claims that a hand-over survives a failed ritual
    And the ritual's timeout is <setting>
    And the agent will speak beyond the ritual's timeout
    And that is the agent's answer to the ritual
    And the old session reaches 800,000 tokens
    When the web user agrees to the hand-over
    Then the ritual times out as configured

    Examples:
      | setting           |
      | at its maximum    |
      | above its maximum |
