@for:chat @one-host
Feature: Strangers
  A bot that has an allow-list serves nobody else, in a direct chat or in a group.

  Background:
    Given Eve is not on the allow-list

  Scenario: A stranger's direct message does not reach the agent
    Given the agent will say something
    When Eve sends a request
    Then Eve's request does not reach the agent
    Given the agent will say something
    When Ann sends a request
    Then Ann sees the whole reply, once
    And Eve sees nothing of Ann's turn
    And the agent has run 1 turn

  Scenario: A stranger in a group can neither ask nor decide nor stop
    Given Ann and Eve are in a group
    And the agent will say something
    When Eve sends a request
    Then Eve's request does not reach the agent
    Given the agent will need approval to run "npm publish"
    When Ann sends a request
    Then Ann is asked for approval
    When Eve approves
    And Eve rejects
    Then Ann's turn keeps waiting
    When Eve cancels the turn
    Then Ann's turn keeps waiting
    And the agent has run 1 turn

  @one-channel
  Scenario: A stranger cannot decide or stop from a direct chat
    Given the agent will need approval to run "npm publish"
    When Ann sends a request
    Then Ann is asked for approval
    When Eve approves
    Then Ann's turn keeps waiting
    When Eve cancels the turn
    Then Ann's turn keeps waiting
    And Eve does not see "npm publish"
