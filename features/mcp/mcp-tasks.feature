@for:mcp
Feature: Agent tasks for an MCP client

  Scenario: A task comes back with the agent's reply
    Given the agent will say something
    And the agent will use a tool
    And the agent will say something in Chinese
    When the client runs a task
    Then the client gets the agent's whole reply

  @one-host
  Scenario: Source code and special characters pass through a task intact
    Given the agent will say something with source code, special characters and mixed scripts
    When the client runs a task with pasted code
    Then the client gets the agent's whole reply

  Scenario: A queued task is fetched when it is done
    Given the agent will work for 30 seconds
    And the agent will say something
    When the client queues a task
    Then the task's turn is running
    And the task is reported as "running"
    And the client gets the agent's whole reply
    And the task is reported as "done"

  Scenario: A second task goes on in the same session
    Given the agent will say something
    And the client runs a task
    And the agent will say something
    When the client runs a task in the same session
    Then the task ran in the same session
    And the client gets the agent's whole reply

  Scenario: A task's agent has the tools of its preset
    Given the agent will ask "Which branch?" with the options "main" and "next"
    When the client runs a task
    Then the task's turn waits for a person

  Scenario: Cancelling a task stops its turn
    Given the agent will work for 30 seconds
    And the client queues a task
    When the client cancels the task
    Then the task's turn is stopped
    And the task is reported as "cancelled"

  @misleading
  Scenario: A task whose turn fails is not reported as done
    Given the model will keep failing with status 401
    When the client queues a task
    Then the client learns that the task failed

  @BR-33
  Scenario: With no model set, a task runs on DSH's default
    Given the plugin is given no model, and DSH's default is changed
    When the client runs a task
    Then the task runs on DSH's default model

  @BR-33 @one-host
  Scenario: With no model set, the plugin says that DSH chooses
    Given the plugin is given no model, and DSH's default is changed
    Then the status and the config show that DSH chooses the model

  @BR-34 @misleading @one-host
  Scenario: A provider that DSH lacks is named at start-up
    When the plugin starts on a DSH that lacks its default provider
    Then the plugin warns of that provider at start-up
