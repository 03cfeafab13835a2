@for:chat
Feature: Consecutive approvals and questions
  A decision or an answer belongs to one request, however soon the next one follows.

  @one-host
  Scenario: A rejection straight after an approval stands
    Given the agent will need approval to run "npm publish"
    And the agent will need approval to run "git clean -fdx"
    And the agent will say something
    And Ann sends a request
    And Ann is asked for approval
    When Ann approves
    Then Ann's command is allowed
    And Ann is asked for approval
    When Ann rejects
    Then Ann's command is rejected
    And Ann sees the whole reply, once

  @one-channel
  Scenario: An approval straight after a rejection stands
    Given the agent will need approval to run "git clean -fdx"
    And the agent will need approval to run "npm publish"
    And the agent will say something
    And Ann sends a request
    And Ann is asked for approval
    When Ann rejects
    Then Ann's command is rejected
    And Ann is asked for approval
    When Ann approves
    Then Ann's command is allowed
    And Ann sees the whole reply, once

  @one-host @one-channel
  Scenario: The same command needs approval each time
    Given the agent will need approval to run "npm publish"
    And the agent will need approval to run "npm publish"
    And Ann sends a request
    And Ann is asked for approval
    When Ann approves
    Then Ann's command is allowed
    And Ann's turn keeps waiting
    And Ann is asked for approval
    When Ann rejects
    Then Ann's command is rejected

  @one-host
  Scenario: Consecutive questions each get their own answer
    Given the agent will ask "Which branch shall I merge?" with the options "main" and "develop"
    And the agent will ask "Which branch shall I delete?" with the options "main" and "develop"
    And the agent will say something
    And Ann sends a request
    And Ann sees the question with all its options
    When Ann chooses "main"
    Then Ann's turn gets the answer "main"
    And Ann sees the question with all its options
    When Ann chooses "develop"
    Then Ann's turn gets the answer "develop"
    And Ann sees the whole reply, once

  @one-host @one-channel
  Scenario: An approval in a later turn is decided anew
    Given the agent will need approval to run "npm publish"
    And the agent will say something
    And Ann sends a request
    And Ann is asked for approval
    And Ann approves
    And Ann sees the whole reply, once
    And the agent will need approval to run "npm publish"
    When Ann sends a request
    Then Ann's turn keeps waiting
    And Ann is asked for approval
    When Ann rejects
    Then Ann's command is rejected

  @one-host @one-channel
  Scenario: A question in a later turn is answered anew
    Given the agent will ask "Which branch?" with the options "main" and "develop"
    And the agent will say something
    And Ann sends a request
    And Ann sees the question with all its options
    And Ann chooses "main"
    And Ann sees the whole reply, once
    And the agent will ask "Which branch?" with the options "main" and "develop"
    When Ann sends a request
    Then Ann's turn keeps waiting
    And Ann sees the question with all its options
    When Ann chooses "develop"
    Then Ann's turn gets the answer "develop"

  @one-host
  Scenario: The button of a settled approval does not allow the next command
    Given the agent will need approval to run "npm publish"
    And the agent will need approval to run "git clean -fdx"
    And Ann sends a request
    And Ann is asked for approval
    And Ann approves by button
    And Ann's command is allowed
    And Ann is asked for approval
    When Ann presses the same button again
    Then Ann's turn keeps waiting
    When Ann rejects
    Then Ann's command is rejected

  @one-host @one-channel
  Scenario: The button of a settled question does not answer the next one
    Given the agent will ask "Which branch shall I merge?" with the options "main" and "develop"
    And the agent will ask "Delete the old release?" with the options "delete it" and "keep it"
    And Ann sends a request
    And Ann sees the question with all its options
    And Ann chooses "main" by button
    And Ann's turn gets the answer "main"
    And Ann sees the question with all its options
    When Ann presses the same button again
    Then Ann's turn keeps waiting
    When Ann chooses "keep it"
    Then Ann's turn gets the answer "keep it"
