# `dshsim list steps` prints every step.
@for:mcp
Feature: A first look

  Scenario: A task gets its reply
    Given the agent will say "All 12 tests pass."
    When the client runs a task
    Then the client gets the agent's whole reply
