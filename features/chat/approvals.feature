@for:chat
Feature: Approvals
  A command runs only if the person who asked has seen it and allowed it.

  Background:
    Given the agent will need approval to run "npm publish"

  @IM-03 @sparse
  Scenario: An approval shows what would run
    When Ann sends a request
    Then Ann sees the approval with its command

  @IM-03 @IM-04 @IM-06 @IM-08 @IM-14 @IM-15 @IM-16 @IM-22 @IM-23 @IN-28
  Scenario: An approved command runs
    Given the agent will say something
    When Ann sends a request
    Then Ann is asked for approval
    And Ann's turn keeps waiting
    When Ann approves
    Then Ann's command is allowed
    And Ann sees the whole reply, once
    And the agent has run 1 turn

  @IM-03 @IM-05 @IM-06
  Scenario: A rejected command does not run
    Given the agent will say something
    When Ann sends a request
    Then Ann is asked for approval
    When Ann rejects
    Then Ann's command is rejected
    And Ann sees the whole reply, once

  @IM-12 @sparse
  Scenario: An unclear reply decides nothing
    When Ann sends a request
    Then Ann is asked for approval
    When Ann says "what would that do?"
    Then Ann's turn keeps waiting
    When Ann rejects
    Then Ann's command is rejected

  @IM-10 @IM-21 @IM-28 @sparse
  Scenario: A repeated approval does not allow the next command
    Given the agent will work for 5 seconds
    And the agent will need approval to run "git clean -fdx"
    When Ann sends a request
    Then Ann is asked for approval
    When Ann approves
    And Ann approves
    Then Ann's command is allowed
    And Ann's turn keeps waiting
    And Ann is asked for approval

  @IM-08 @IM-09
  Scenario Outline: A command is approved in one way
    Given the agent will say something
    When Ann sends a request
    Then Ann is asked for approval
    When Ann approves by <way>
    Then Ann's command is allowed
    And Ann sees the whole reply, once

    Examples:
      | way    |
      | text   |
      | button |

  @IM-05 @IM-09
  Scenario Outline: A command is rejected in one way
    Given the agent will say something
    When Ann sends a request
    Then Ann is asked for approval
    When Ann rejects by <way>
    Then Ann's command is rejected
    And Ann sees the whole reply, once

    Examples:
      | way    |
      | text   |
      | button |
