@for:hand-over @IN-33
Feature: A window that is guessed
  A session's first step comes before its request/header, so the model is not known then. A plugin that settles for
  131,072 tokens takes 128,000 for a full window, although the model has a million.

  Scenario: No card comes at 12.8%
    Given the model "deepseek/deepseek-v4.1-flash" has a window of 1,000,000 tokens
    When the old session reaches 128,000 tokens
    Then no card is offered
    And the plugin reports a level of 0.128 for the old session
