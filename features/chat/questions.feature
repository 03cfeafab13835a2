@for:chat
Feature: Questions
  A question in a turn that a chat started is asked in that chat, and its answer resumes the same turn.

  Background:
    Given the agent will ask "部署到哪个环境？" with the options "staging" and "production"

  @IM-01 @IM-02 @IM-06 @IM-07 @IM-08 @IM-10 @IM-14 @IM-15 @IM-16 @IM-22 @IM-23 @IN-01
  Scenario: The chosen option resumes the turn
    Given the agent will say something in Chinese
    When Ann sends a request
    Then Ann sees the question with all its options
    When Ann chooses "production"
    Then Ann's turn gets the answer "production"
    And Ann sees the whole reply, once
    And the agent has run 1 turn

  @IM-12 @sparse
  Scenario: A number that is not on offer picks no option
    When Ann sends a request
    Then Ann sees the question with all its options
    When Ann says "7"
    Then Ann's turn gets none of the options

  @IM-12 @sparse
  Scenario: A message without text is no answer
    When Ann sends a request
    Then Ann sees the question with all its options
    When Ann sends a sticker
    Then Ann's turn keeps waiting
    When Ann chooses "staging"
    Then Ann's turn gets the answer "staging"

  @IM-10 @sparse
  Scenario: A repeated answer does not settle the next question
    Given the agent will work for 5 seconds
    And the agent will ask "Delete the old release?" with the options "delete it" and "keep it"
    When Ann sends a request
    Then Ann sees the question with all its options
    When Ann chooses "staging"
    And Ann chooses "staging"
    Then Ann's turn gets the answer "staging"
    And Ann's turn keeps waiting
    And Ann sees the question with all its options

  @IM-13 @sparse
  Scenario: After an answer the chat takes requests again
    Given the agent will say something
    And Ann sends a request
    And Ann sees the question with all its options
    And Ann chooses "staging"
    And Ann sees the whole reply, once
    And the agent will say something
    When Ann sends a request
    Then Ann sees the whole reply, once

  @IM-08 @IM-09 @sparse
  Scenario: An option can be typed
    When Ann sends a request
    Then Ann sees the question with all its options
    When Ann chooses "production" by text
    Then Ann's turn gets the answer "production"

  @IN-12 @one-host
  Scenario: The reply stands below the question that it followed
    Given the agent will say something
    And Ann sends a request
    And Ann sees the question with all its options
    When Ann chooses "staging"
    Then Ann sees the reply below the question
