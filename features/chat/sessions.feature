@for:chat @one-channel
Feature: Sessions
  A chat's session may be stored and not live, and DSH has sessions that belong to no chat.

  Scenario: A chat keeps its session across a restart
    Given the plugin stores each chat's session
    And Ann has talked to the agent before
    And the host restarts
    When Ann cancels the turn
    And the agent will say something
    And Ann sends a request
    Then Ann sees the whole reply, once
    And Ann's requests share one session
    And the plugin has logged no programming error

  @one-host
  Scenario: A session that belongs to no chat is left alone
    Given Ann has talked to the agent before
    And the agent will ask "Which branch?" with the options "main" and "develop"
    And the agent will say something
    When the web user sends a request
    And the web user chooses "develop"
    Then the web user's turn completes
    And Ann sees nothing of the web user's turn
    And the plugin has logged no programming error
