@for:mcp @one-host
Feature: Calling an MCP client back
  Each field comes from the task, or else from the preset, or else is the default.

  Scenario: A callback is signed
    Given the plugin has a secret for callbacks
    And the task's callback has the receiver's URL
    And the agent will say something in Chinese
    When the client queues a task
    Then the receiver is called back with the status "done"
    And the callback is signed with the secret

  @BR-15
  Scenario: An empty list of events means all of them
    Given the task's callback has the receiver's URL
    And the task's callback has an empty list of events
    When the client queues a task
    Then the receiver is called back with the status "done"

    Given the task's callback has the receiver's URL
    And the task's callback has an empty list of events
    When the client queues a task in an unknown session
    Then the receiver is called back with the status "error"

    Given the task's callback has the receiver's URL
    And the task's callback has an empty list of events
    And the agent will work for 30 seconds
    When the client queues a task
    And the client cancels the task
    Then the receiver is called back with the status "cancelled"

  @BR-16
  Scenario: By default a task that ends by itself is posted, and a cancelled one is not
    Given the receiver never answers
    And the task's callback has the receiver's URL
    When the client queues a task in an unknown session
    Then the receiver is called back with the status "error"
    And the callback comes by "POST"
    And the plugin hangs up on the receiver after 5 seconds

    Given the task's callback has the receiver's URL
    And the agent will work for 30 seconds
    When the client queues a task
    And the client cancels the task
    Then the receiver is not called back

  Rule: With a preset
    Background:
      Given the callback preset has the receiver's URL

    @BR-16
    Scenario: What the task leaves out comes from the preset
      Given the callback preset has the events "cancelled"
      And the callback preset has the method "PUT"
      And the callback preset has a timeout of 2 seconds
      And the receiver never answers
      And the task's callback has the receiver's URL
      And the agent will work for 30 seconds
      When the client queues a task
      And the client cancels the task
      Then the receiver is called back with the status "cancelled"
      And the callback comes by "PUT"
      And the plugin hangs up on the receiver after 2 seconds

    @BR-16
    Scenario: What the task gives wins, even if it equals the default
      Given the callback preset has the events "cancelled"
      And the callback preset has the method "PUT"
      And the callback preset has a timeout of 2 seconds
      And the receiver never answers
      And the task's callback has the events "done" and "error"
      And the task's callback has the method "POST"
      And the task's callback has a timeout of 5 seconds
      When the client queues a task
      Then the receiver is called back with the status "done"
      And the callback comes by "POST"
      And the plugin hangs up on the receiver after 5 seconds

    @BR-17
    Scenario: A task need not repeat the preset
      Given the callback preset has a header
      And the callback preset has the events "done"
      And the plugin has a secret for callbacks
      When the client queues a task
      Then the receiver is called back with the status "done"
      And the callback carries what was asked for
      And the callback is signed with the secret

    @BR-18
    Scenario: A task may give only its reply context
      Given the callback preset has a reply context
      And the task's callback has a reply context
      When the client queues a task
      Then the callback carries what was asked for
      And the listed schema does not require a callback's URL

  Rule: With no preset
    @BR-19
    Scenario: A callback with no URL is the tool's own error
      Given the task's callback has a reply context
      When the client queues a task
      Then the tool itself reports an error
