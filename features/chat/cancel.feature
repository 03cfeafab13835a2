@for:chat @sparse
Feature: Cancelling and steering
  A person can stop or redirect their own turn, and the chat works as before afterwards.

  @IM-30
  Scenario: A running turn is stopped
    Given the agent will work for 45 seconds
    And the agent will say "The migration has finished."
    And Ann sends a request
    And Ann's turn has started
    When Ann cancels the turn
    Then Ann's turn is stopped

  @IM-29
  Scenario: A cancelled question does not swallow the next request
    Given the agent will ask "Which branch?" with the options "main" and "develop"
    And Ann sends a request
    And Ann sees the question with all its options
    When Ann cancels the turn
    Then Ann's turn is stopped
    Given the agent will say something
    When Ann sends a request
    Then Ann sees the whole reply, once

  @IM-29
  Scenario: An approval cancelled in the web page does not swallow the next request
    Given the agent will need approval to run "npm publish"
    And Ann sends a request
    And Ann is asked for approval
    When the web user cancels the turn
    Then Ann's turn is stopped
    Given the agent will say something
    When Ann sends a request
    Then Ann sees the whole reply, once

  Scenario: Steering reaches the running turn
    Given the agent will work for 5 seconds
    And the agent will say something
    And Ann sends a request
    And Ann's turn has started
    When Ann steers the turn
    Then Ann's turn takes in the steering
    And the agent has run 1 turn
