# `dshsim list steps` prints every step.
@for:hand-over
Feature: A first look

  Scenario: A full session is handed over
    Given the old session reaches 800,000 tokens
    When the web user agrees to the hand-over
    Then the hand-over passes
