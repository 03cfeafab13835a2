@for:chat @sparse
Feature: Model errors
  DSH retries a failing model five times. The person must learn of a turn that fails, and of nothing less.

  Scenario: A turn that fails after some text is not passed off as a reply
    Given the agent will say "I have updated the first of three files."
    And the agent will use a tool
    And the model will keep failing with status 502
    When Ann sends a request
    Then Ann's turn ends in an error
    And Ann is told that the turn failed

  Scenario: A turn that fails before any text is reported
    Given the model will keep failing with status 502
    When Ann sends a request
    Then Ann's turn ends in an error
    And Ann is told that the turn failed

  Scenario: A turn that recovers is an ordinary turn
    Given the model will fail 2 times with status 502
    And the agent will say something
    When Ann sends a request
    Then Ann sees the whole reply, once
    And Ann is told of no failure
