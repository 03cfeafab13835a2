@for:hand-over @long @each-host
Feature: The countdown
  A card that nobody answers hands the session over by itself. The titles give the default timings, and the steps use
  the profile's.

  @AC-08
  Scenario: A card that is left alone runs out after 35 seconds, at the next heartbeat
    When the old session reaches 800,000 tokens
    Then the hand-over begins when the countdown ends
    And the hand-over passes

  @AC-08
  Scenario: It waits for a turn that is nearly done
    Given the context will hold 800,000 tokens
    And the agent will work until the countdown has been deferred
    When the web user sends a request in the old session
    Then the web user's turn completes
    And the hand-over passes
    And it was round B, with the old session idle

  @AC-08 @AC-16
  Scenario: It waits five times at most, and then stops the turn
    Given the context will hold 800,000 tokens
    And the agent will work beyond the last deferral
    When the web user sends a request in the old session
    Then the hand-over begins after the last deferral
    And the hand-over passes
    And it was round B, with the old session running

  @AC-09
  Scenario: Agreeing does not wait
    Given the context will hold 800,000 tokens
    And the agent will work for 10 minutes, with a step every 10 seconds
    When the web user sends a request in the old session
    And the web user agrees to the hand-over
    Then the hand-over begins 0 seconds to 10 seconds after its card
    And the hand-over passes

  @AC-10
  Scenario: Rejecting ends the countdown, and no card comes for ten minutes
    Given the context will hold 800,000 tokens
    And the agent will work for most of the pause after a rejection
    When the web user sends a request in the old session
    And the web user rejects the hand-over
    Then the card is withdrawn as rejected
    And the web user's turn completes
    And no card is offered
    And the chain has 0 links
    When the pause after the rejection has ended
    And the old session reaches 800,000 tokens
    Then a card is offered for the old session
