# `dshsim list steps` prints every step.
Feature: A first look

  Scenario: A request gets its reply
    Given the agent will say "All 12 tests pass."
    When Ann sends the request "Run the tests"
    Then Ann sees the whole reply, once
    And Ann's turn completes
