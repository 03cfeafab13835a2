@for:chat @long @each-channel
Feature: Waiting
  DSH sets no time limit on a turn or on a question, so a plugin must not lose either by setting its own.

  @IN-09
  Scenario: A turn of 67 minutes delivers its result
    Given the agent will work for 67 minutes
    And the agent will say "The migration has finished."
    When Ann sends a request
    Then Ann sees the whole reply, once

  @IM-02
  Scenario: An answer given after 10 minutes still counts
    Given the agent will ask "Which branch?" with the options "main" and "develop"
    And the agent will say something
    And Ann sends a request
    And Ann sees the question with all its options
    When 10 minutes pass
    And Ann chooses "develop"
    Then Ann's turn gets the answer "develop"
    And Ann sees the whole reply, once

  @IM-38 @each-host @sparse
  Scenario: An answer in the web page during a turn of 67 minutes still ends in the chat
    Given the agent will work for 30 minutes
    And the agent will ask "Which branch?" with the options "main" and "develop"
    And the agent will work for 37 minutes
    And the agent will say something
    And Ann sends a request
    And Ann sees the question with all its options
    When the web user chooses "develop"
    Then Ann sees the whole reply, once
