@for:hand-over
Feature: The rounds of an acceptance
  Round A is without the plan and the ledger, and round B with them. In each, the user agrees while the old session is
  idle, and while it is running.

  @AC-02 @AC-14 @AC-25 @AC-26 @AC-27
  Scenario: Round A, idle
    Given the round is A
    And a plan and a ledger are on disk
    And the old session reaches 800,000 tokens
    When the web user agrees to the hand-over
    Then the hand-over passes
    And it was round A, with the old session idle
    And the new session is given the material that the profile claims

  @AC-15 @AC-16 @AC-25 @AC-26 @AC-27 @AC-32
  Scenario: Round A, running
    Given the round is A
    And a plan and a ledger are on disk
    And the context will hold 800,000 tokens
    And the agent will use a tool
    And the agent will take 50 seconds to say "This answer is long, and the user does not wait for its end."
    And the web user sends a request in the old session
    And 3 seconds pass
    When the web user agrees to the hand-over
    Then the hand-over passes
    And it was round A, with the old session running
    And the old turn is interrupted
    And the new session is given the material that the profile claims

  @AC-09 @AC-12 @AC-14 @AC-28
  Scenario: Round B, idle
    Given the round is B
    And a plan and a ledger are on disk
    And the old session reaches 800,000 tokens
    When the web user agrees to the hand-over
    Then the hand-over passes
    And it was round B, with the old session idle
    And the new session is given the material that the profile claims

  @AC-12 @AC-15 @AC-16 @AC-28 @AC-32
  Scenario: Round B, running
    Given the round is B
    And a plan and a ledger are on disk
    And the context will hold 800,000 tokens
    And the agent will use a tool
    And the agent will take 50 seconds to say "This answer is long, and the user does not wait for its end."
    And the web user sends a request in the old session
    And 3 seconds pass
    When the web user agrees to the hand-over
    Then the hand-over passes
    And it was round B, with the old session running
    And the old turn is interrupted
    And the new session is given the material that the profile claims

  @one-host
  Scenario: Special characters in the notes reach the new session
    Given the round is B
    And the plan and the ledger will hold special characters
    And a plan and a ledger are on disk
    And the old session reaches 800,000 tokens
    When the web user agrees to the hand-over
    Then the new session is given the material that the profile claims

  @AC-07 @AC-13 @AC-29
  Scenario: The log has the lines that an acceptance on a real machine needs
    Given the old session reaches 800,000 tokens
    When the web user agrees to the hand-over
    Then the plugin's log records the hand-over

  @AC-16 @long @each-host
  Scenario: A request that was queued behind the old turn does not run beside the new session
    Given the context will hold 800,000 tokens
    And the agent will work for 10 minutes
    And the web user sends a request in the old session
    And the agent will work for 10 minutes
    And the web user sends a request in the old session
    When the web user agrees to the hand-over
    Then the hand-over passes

  @AC-30 @AC-31
  Scenario: The new session carries on where the old one was
    Given the old session has the workspace "shop", the model "deepseek-v4-pro" and the permission "danger-full-access"
    And the old session reaches 800,000 tokens
    When the web user agrees to the hand-over
    Then the new session inherits the workspace, the model and the permission
    And the new session is titled as a continuation

  @AC-17
  Scenario: Another session is left alone
    Given the agent will say 5,000 characters in Chinese
    And the agent will work for 20 seconds, with a step every 2 seconds
    And the web user sends a request in the other session
    And no card has been offered so far
    And the old session reaches 800,000 tokens
    When the web user agrees to the hand-over
    Then the other session is untouched
