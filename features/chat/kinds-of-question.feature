@for:chat
Feature: Kinds of question
  The agent may ask for free text, for several options at once, or several questions in one call.

  @IM-02
  Scenario: A free answer reaches the agent
    Given the agent will ask "What shall the release be called?"
    And the agent will say something
    When Ann sends a request
    Then Ann sees the question with all its options
    When Ann says "秋天 🍂 edition"
    Then Ann's turn gets the answer "秋天 🍂 edition"
    And Ann sees the whole reply, once

  @IM-02
  Scenario: Several options can be chosen
    Given the agent will ask "Which checks?" with the multiple choice "lint", "types" and "tests"
    And the agent will say something
    When Ann sends a request
    Then Ann sees the question with all its options
    When Ann chooses all of "lint" and "tests"
    Then Ann's turn gets the answers "lint" and "tests"
    And Ann sees the whole reply, once

  @IM-02
  Scenario: Several questions are answered one after another
    Given the agent will ask "Which branch?" with the options "main" and "develop"
    And the agent will also ask "部署到哪个环境？" with the options "staging" and "production"
    And the agent will say something
    When Ann sends a request
    Then Ann sees the question with all its options
    When Ann chooses "develop"
    Then Ann sees "部署到哪个环境？"
    When Ann chooses "staging"
    Then Ann's turn gets the answers "develop" and "staging"
    And Ann sees the whole reply, once
