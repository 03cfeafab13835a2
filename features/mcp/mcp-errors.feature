@for:mcp
Feature: Changing a session over MCP, and the errors of that
  Agents parse these errors, so each must have the plugin's one form.

  Scenario: A live session is renamed
    Given the client runs a task
    When the client renames the same session
    Then DSH has logged the change

  @BR-21 @one-host
  Scenario: An unknown session is named in the error's head
    When the client reads the log of an unknown session
    Then the error says that the session is not found
    And the error is one sentence of the plugin's form

  @BR-22 @one-host
  Scenario: The error of renaming ends where the form ends
    When the client renames an unknown session
    Then the tool itself reports an error
    And the error is one sentence of the plugin's form

  Rule: A session that is only on disk
    Background:
      Given DSH has stored 1 session in its own format

    @BR-23 @one-host
    Scenario: The error of setting its policy begins like the others
      When the client makes the stored session read-only
      Then the error says that the session is not live
      And the error is one sentence of the plugin's form

    Scenario: A task goes on in a stored session
      Given the agent will say something
      When the client runs a task in the stored session
      Then the task ran in the stored session
      And the client gets the agent's whole reply

    @BR-24 @misleading
    Scenario: After a task in it, its policy can be set
      When the client runs a task in the stored session
      And the client makes the stored session read-only
      Then DSH has logged the change
