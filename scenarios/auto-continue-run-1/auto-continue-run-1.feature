@for:hand-over @AC-38 @AC-35 @AC-10 @long @each-host
Feature: dsh-auto-memory's first acceptance run
  As recorded on 2026-09-14. The record does not give the cooldown, or what happened in turns 4 and 5.

  Scenario: The ritual comes late, and the new session arms again
    Given the hand-over threshold is 0.05
    And the hand-over cooldown is 3 minutes
    And the model will keep failing with status 502, each time after 7.5 seconds
    And that is the agent's answer to the ritual
    And the context will hold 53,000 tokens
    And the agent will work for 221 seconds, with a step every 221 seconds
    And that is what the agent does in each new session
    And the old session has the workspace "dsh-auto-memory", the model "deepseek-v4-pro" and the permission "danger-full-access"

    # Turns 1 and 2: 128 messages, ending at context level 0.07. The user cancels, and agrees 45 s after the card.
    And the agent will take 62 steps, and say something in each
    And the web user sends a request in the old session
    And the web user's turn completes
    And the context will hold 70,000 tokens
    And the agent will work for 10 minutes, with a step every 25 seconds
    When the web user sends a request in the old session
    Then a card is offered for the old session
    When it is 30 seconds since the card
    And the web user cancels the turn
    And it is 44 seconds since the card
    And the web user agrees to the hand-over

    # Turn 3 is the ritual. The user sends 3 more requests, and turn 6 writes the notes 204 s after cancellation.
    And it is 110 seconds since the card
    And the model will keep failing with status 502, each time after 7.5 seconds
    And the web user sends a request in the old session
    And it is 180 seconds since the card
    And the model will keep failing with status 502, each time after 7.5 seconds
    And the web user sends a request in the old session
    And it is 247.4 seconds since the card
    And the agent will write the plan and the ledger
    And the web user sends a request in the old session
    Then the web user's turn completes
    And the ritual's turn ends in an error after 5 retries
    And the hand-over at least half passes
    And it was round B, with the old session idle
    And the new session inherits the workspace, the model and the permission
    And the new session is titled as a continuation

    And a card is offered for the new session
    When the web user rejects the hand-over
    Then the card is withdrawn as rejected
    And the chain has 1 link
