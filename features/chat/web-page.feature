@for:chat @sparse
Feature: The web page
  DSH's own page shares every session with the plugin. Each must leave the other's turns alone.

  @IM-24 @IM-26
  Scenario: A question in a web-owned turn stays out of the chat
    Given Ann has talked to the agent before
    And the agent will ask "Which branch?" with the options "main" and "develop"
    And the agent will say something
    When the web user sends a request in Ann's session
    Then the web user's turn keeps waiting
    And Ann sees nothing of the web user's turn
    When the web user chooses "develop"
    Then the web user's turn completes
    And Ann sees nothing of the web user's turn

  @IM-24 @IM-26 @IN-31
  Scenario: An approval in a web-owned turn stays out of the chat
    Given Ann has talked to the agent before
    And the agent will need approval to run "npm publish"
    When the web user sends a request in Ann's session
    Then the web user's turn keeps waiting
    And Ann sees nothing of the web user's turn
    When the web user rejects
    Then the web user's command is rejected

  @IM-06
  Scenario: A chat's question answered in the web page still ends in the chat
    Given the agent will ask "Which branch?" with the options "main" and "develop"
    And the agent will say something
    And Ann sends a request
    And Ann sees the question with all its options
    When the web user chooses "develop"
    Then Ann sees the whole reply, once
