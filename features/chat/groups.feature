@for:chat
Feature: Groups
  In a group the bot serves whoever mentions it, and only that person may answer or decide.

  Background:
    Given Ann and Bo are in a group

  @IM-01
  Scenario: A request in the group is answered there
    Given the agent will say something
    When Ann sends a request
    Then Ann sees the whole reply, once

  @IM-01 @IM-06
  Scenario: A question is answered in the group
    Given the agent will ask "部署到哪个环境？" with the options "staging" and "production"
    And the agent will say something in Chinese
    When Ann sends a request
    Then Ann sees the question with all its options
    When Ann chooses "production"
    Then Ann's turn gets the answer "production"
    And Ann sees the whole reply, once

  @IM-03 @IM-11 @IN-29
  Scenario: A bystander cannot approve
    Given the agent will need approval to run "npm publish"
    And the agent will say something
    When Ann sends a request
    Then Ann is asked for approval
    When Bo approves
    Then Ann's turn keeps waiting
    When Ann approves
    Then Ann's command is allowed
    And Ann sees the whole reply, once

  @IM-11 @one-host
  Scenario: A bystander's unrelated message does not reject an approval
    Given the agent will need approval to run "npm publish"
    When Ann sends a request
    Then Ann is asked for approval
    When Bo says "what time is it?"
    Then Ann's turn keeps waiting

  @one-host
  Scenario: A bystander cannot reject
    Given the agent will need approval to run "npm publish"
    When Ann sends a request
    Then Ann is asked for approval
    When Bo rejects
    Then Ann's turn keeps waiting
    When Ann approves
    Then Ann's command is allowed

  @one-host
  Scenario: A bystander neither chooses nor answers
    Given the agent will ask "Which branch?" with the options "main" and "develop"
    When Ann sends a request
    Then Ann sees the question with all its options
    When Bo chooses "main"
    And Bo says "what time is it?"
    Then Ann's turn keeps waiting
    When Ann chooses "develop"
    Then Ann's turn gets the answer "develop"

  @one-host @one-channel
  Scenario: Two members each decide their own approval
    # With one session per member, both approvals are pending at once. With one per group, Bo's request is queued.
    Given the agent will work for 4 seconds
    And the agent will need approval to run "npm publish"
    And Ann sends a request
    And Ann's turn has started
    And the agent will work for 4 seconds
    And the agent will need approval to run "git clean -fdx"
    And Bo sends a request
    And Ann is asked for approval
    And 2 seconds pass
    When Ann approves
    Then Ann's command is allowed
    And Bo is asked for approval
    When Bo rejects
    Then Bo's command is rejected
