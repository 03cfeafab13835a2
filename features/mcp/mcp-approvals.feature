@for:mcp
Feature: The approvals of an MCP client's tasks

  Background:
    Given the agent will need approval to run "npm publish"

  @BR-32
  Scenario Outline: The client decides
    Given the plugin's approval mode is "<mode>"
    When the client queues a task
    And the client <decides> the command
    Then the task's command is <decided>

    Examples:
      | mode   | decides | decided  |
      | shared | allows  | allowed  |
      | own    | rejects | rejected |

  @BR-32 @one-host
  Scenario: The client decides by a file in the default folder
    Given the plugin's approval mode is "files"
    When the client queues a task
    And the client allows the command by file
    Then the task's command is allowed

  @BR-32 @one-host
  Scenario: With approvals off, the web page decides
    Given the plugin's approval mode is "off"
    When the client queues a task
    Then the task's approval is left to the web page
    When the web user approves
    Then the task's command is allowed

  @BR-31 @long
  Scenario: An unanswered approval lasts as long as documented
    When the client queues a task
    Then the approval stays open until the plugin's timeout, and is then refused
