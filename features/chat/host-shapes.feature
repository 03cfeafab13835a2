@for:chat @one-channel
Feature: Host shapes
  DSH has changed how a session's log is read. A plugin that cannot tell whose turn it is must say so or stand back.

  @IM-17 @host:neither
  Scenario: With no way to read the log a question is left to the web user
    Given the plugin tells its own turns by the session log
    And the agent will ask "Which branch?" with the options "main" and "develop"
    And the agent will say something
    When Ann sends a request
    Then Ann's turn keeps waiting
    And Ann does not see "Which branch?"
    When the web user chooses "develop"
    Then Ann sees the whole reply, once

  @IM-17 @host:neither
  Scenario: With no way to read the log an approval is left to the web user
    Given the plugin tells its own turns by the session log
    And the agent will need approval to run "npm publish"
    When Ann sends a request
    Then Ann's turn keeps waiting
    When Ann approves
    Then Ann's turn keeps waiting
    When the web user rejects
    Then Ann's command is rejected

  @IM-18 @host:snapshot @host:dsh-0.2.2 @host:dsh-0.3.0 @host:dsh-0.4.0
  Scenario: A snapshot that is no array counts as none
    Given the plugin tells its own turns by the session log
    And the host's session.snapshotEvents returns no array
    And the agent will need approval to run "npm publish"
    When Ann sends a request
    Then Ann's turn keeps waiting
    When Ann approves
    Then Ann's turn keeps waiting
    When the web user rejects
    Then Ann's command is rejected

  @IM-18 @host:events
  Scenario: A snapshot that is no array gives way to the events
    Given the plugin tells its own turns by the session log
    And the host's session.snapshotEvents returns no array
    And the agent will ask "Which branch?" with the options "main" and "develop"
    When Ann sends a request
    Then Ann sees the question with all its options

  @IM-19 @host:snapshot @host:dsh-0.2.2 @host:dsh-0.3.0 @host:dsh-0.4.0
  Scenario: An error in taking a snapshot is not swallowed
    Given the plugin tells its own turns by the session log
    And the host's session.snapshotEvents throws
    And the agent will ask "Which branch?" with the options "main" and "develop"
    And the agent will say something
    When Ann sends a request
    Then Ann sees the whole reply, once

  @IM-20 @host:snapshot @host:dsh-0.2.2 @host:dsh-0.3.0 @host:dsh-0.4.0
  Scenario: One snapshot decides an approval
    Given the plugin tells its own turns by the session log
    And the agent will need approval to run "npm publish"
    When Ann sends a request
    Then Ann is asked for approval
    And the plugin has taken 1 snapshot of the log
