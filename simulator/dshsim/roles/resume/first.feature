# `dshsim list steps` prints every step.
@for:resume
Feature: A first look

  Scenario: A failed turn is resumed
    When a turn fails
    Then the plugin resumes it
