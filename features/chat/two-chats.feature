@for:chat
Feature: Two chats at once
  Nothing that is meant for one chat reaches another, or is settled from another.

  @IM-25 @sparse
  Scenario: Each chat answers its own question
    Given the agent will ask "Which branch?" with the options "main" and "develop"
    And the agent will say something
    And Ann sends a request
    And the agent will ask "用哪种语言写？" with the options "中文" and "英文"
    And the agent will say something in Chinese
    And Bo sends a request in Chinese
    And Ann sees the question with all its options
    And Bo sees the question with all its options
    When Bo chooses "中文"
    Then Bo's turn gets the answer "中文"
    And Ann's turn keeps waiting
    When Ann chooses "develop"
    Then Ann's turn gets the answer "develop"
    And Ann sees the whole reply, once
    And Bo sees the whole reply, once
    And Ann sees nothing of Bo's turn
    And Bo sees nothing of Ann's turn

  @IM-11 @IN-30
  Scenario: A decision settles only its own approval
    Given the agent will need approval to run "npm publish"
    And Ann sends a request
    And the agent will need approval to run "git clean -fdx"
    And Bo sends a request
    And Ann is asked for approval
    And Bo is asked for approval
    When Ann approves
    Then Ann's command is allowed
    And Bo's turn keeps waiting
    And Ann sees nothing of Bo's turn
    When Bo rejects
    Then Bo's command is rejected

  @sparse
  Scenario: Cancelling stops only the turn of that chat
    Given the agent will work for 20 seconds
    And Ann sends a request
    And the agent will work for 20 seconds
    And the agent will say something
    And Bo sends a request
    And Bo's turn has started
    When Ann cancels the turn
    Then Ann's turn is stopped
    And Bo sees the whole reply, once

  @one-host @one-channel
  Scenario: The later of two approvals of the same command is decided first
    Given the agent will need approval to run "npm publish"
    And Ann sends a request
    And the agent will need approval to run "npm publish"
    And Bo sends a request
    And Ann is asked for approval
    And Bo is asked for approval
    When Bo approves
    Then Bo's command is allowed
    And Ann's turn keeps waiting
    When Ann rejects
    Then Ann's command is rejected
